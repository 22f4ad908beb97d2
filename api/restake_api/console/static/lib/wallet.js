// Browser wallets (EIP-1193), found by their announcements (EIP-6963) or as window.ethereum.

import { hex, market, post, setSession } from "./api.js";

const USER_REFUSED = 4001;
const announced = new Map();

addEventListener("eip6963:announceProvider", ({ detail: { info, provider } }) =>
  announced.set(info.uuid, { name: String(info.name), provider }),
);

export function wallets() {
  dispatchEvent(new Event("eip6963:requestProvider"));
  if (announced.size) return [...announced.values()];
  return window.ethereum ? [{ name: "your wallet", provider: window.ethereum }] : [];
}

export async function ask(wallet, method, ...params) {
  try {
    return await wallet.provider.request({ method, params });
  } catch (error) {
    const said =
      error.code === USER_REFUSED ? "You declined in the wallet." : `The wallet said: ${error.message}`;
    throw new Error(said, { cause: error });
  }
}

export async function signIn(wallet) {
  // A wallet takes a message for another host as phishing, and is right to.
  if (new URL(market.terms.url).host !== location.host) {
    throw new Error(`A wallet signs in only at this market's own address, ${market.terms.url}.`);
  }
  const [address] = await ask(wallet, "eth_requestAccounts");
  const { nonce, message } = await post("sign-ins", { address });
  const signature = await ask(
    wallet,
    "personal_sign",
    `0x${hex(new TextEncoder().encode(message))}`,
    address,
  );
  const { account, token } = await post("sessions", { nonce, signature });
  setSession({ account, token, isSignIn: true, wallet: wallet.name });
}
