"""A lease's life, from reservation to settlement, and the metering that pays only verified time."""

from restake.leases.billing import Payment, VerifiedInterval, assign_payments, record_payment, refund
from restake.leases.closing import closing_judged, end, last_handshake, settle, torn_down
from restake.leases.damages import Obligation, correct_slash, review_obligation, review_obligations_now
from restake.leases.deadlines import advance
from restake.leases.endings import EndReason, SlashReason
from restake.leases.history import (
    PrunedSpan,
    intervals,
    mark_pruned,
    merge_payments,
    pack_intervals,
    payments_in,
    payments_of,
    record_span,
)
from restake.leases.idle_timers import IdleTimer, idle_timer_with_key, reveal_idle_key, set_idle_timer
from restake.leases.lease import (
    IS_LIVE,
    OPENING_STATES,
    OWED_TO_HOMES,
    WAS_SLASHED,
    Lease,
    announce,
    awaits_cards,
    backing_of,
    erase_variables,
    funded_s,
    live_leases,
    needs_machine_until,
    planned_end,
)
from restake.leases.metering import amount_owed
from restake.leases.opening import (
    Deal,
    abandoning,
    activate,
    begin_proving,
    move_to,
    opening_judged,
    reserve,
    set_borrowed,
)
from restake.leases.outages import Cause, Outage, follow_clock_back, suspend
from restake.leases.prices import recent_prices
from restake.leases.running import (
    check_failed,
    extend,
    make_way,
    pulse_judged,
    reclaim,
    require_extendable,
    troubled,
)
from restake.leases.timed_pulses import adopt_pulse, time_if_due
from restake.leases.views import (
    Role,
    assignments,
    list_leases,
    receipt,
    stretches,
    view_lease,
    visible_lease,
    write_receipt,
)
from restake.leases.watchers import (
    Watcher,
    had_alarm,
    notice_silence,
    record_report,
    reset_watcher,
    reveal_watcher_key,
    watcher_with_key,
)
