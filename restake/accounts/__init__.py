"""Who is calling: sign-in, API keys, suspension, and requests that must happen once."""

from restake.accounts.account import (
    Account,
    Fact,
    open_account,
    paused_reason,
    read_fact,
    require_not_suspended,
    require_open_market,
    require_same_market,
    restored_at,
    set_fact,
    set_pause,
    set_suspension,
    settle_fact,
    suspension,
)
from restake.accounts.idempotency import KeyedRequest, first_answer, once
from restake.accounts.sign_in import SignIn, finish_sign_in, start_sign_in
from restake.accounts.tokens import (
    Permission,
    Token,
    authenticate,
    close_all_sessions,
    close_session,
    create_key,
    digest_of,
    list_keys,
    rename_key,
    reveal_key,
    revoke_key,
)
from restake.primitives.addresses import checked_address
