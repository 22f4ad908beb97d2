import { list, market, session } from "../lib/api.js";
import { duration, money, sum, when } from "../lib/format.js";
import { liveTable } from "../lib/live.js";
import { aside, figures, heading, link, notice, section, state } from "../lib/widgets.js";

const SUMMED = 2000;

const earned = (lease) => BigInt(lease.paid) - BigInt(lease.fee);

const LEASES = {
  Lease: (lease) => [link(`leases/${lease.id}`, `Lease ${lease.id}`), aside(when(lease.created_at))],
  GPUs: (lease) => `${lease.gpus} × ${lease.gpu_class}`,
  State: (lease) => state(lease.state),
  Verified: (lease) => duration(lease.verified_seconds),
  "After the fee": (lease) => [
    money(earned(lease)),
    BigInt(lease.slashed) > 0n && aside(`${money(lease.slashed)} slashed`),
  ],
};

const REWARDS = {
  Epoch: (reward) => link(`epochs/${reward.epoch_id}`, `Epoch ${reward.epoch_id}`),
  Reward: (reward) => money(reward.amount),
  Why: (reward) => reward.explanation.replace(session.account, "This account"),
};

export default async function () {
  const sold = { role: "provider" };
  const [leases, rewards, leaseTable, rewardTable] = await Promise.all([
    list("leases", SUMMED, sold),
    list("account/rewards", SUMMED),
    liveTable("leases", sold, LEASES, "You have sold no lease."),
    liveTable("account/rewards", {}, REWARDS, "None yet. Rewards are paid when an epoch closes."),
  ]);
  return [
    heading("Earnings", [
      "What your GPUs and your trades have earned. Others see ",
      link(`providers/${session.account}`, "your record"),
      ".",
    ]),
    figures({
      "Leases, after fees": money(sum(leases.items.map(earned))),
      Rewards: money(sum(rewards.items.map((reward) => reward.amount))),
      Slashed: money(sum(leases.items.map((lease) => lease.slashed))),
      "GPU time sold": duration(
        Number(sum(leases.items.map((lease) => lease.gpus * lease.verified_seconds))),
      ),
    }),
    (leases.hasMore || rewards.hasMore) &&
      notice(`These totals count only your latest ${SUMMED} leases and rewards.`, "doubt"),
    market.terms.home_markets.length > 0 &&
      notice("Where a lease was bought through your home market, that market pays you, at its own price."),
    section("Leases sold", leaseTable),
    section("Rewards", rewardTable),
  ];
}
