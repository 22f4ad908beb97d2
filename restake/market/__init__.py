"""Offers, orders and bids, and how they are found and matched."""

from restake.market.matching import Lot, misfit, require_fit
from restake.market.offers import (
    NOT_WITHDRAWN,
    Offer,
    calendar_changed,
    class_for_sale,
    current_offers,
    free_devices,
    insert_offer,
    longest_on_sale,
    mark_shown,
    refresh_availability,
    reprice,
    require_price,
    resume,
    take_off_sale,
    view_offer,
)
from restake.market.orders import (
    IS_OPEN,
    Bid,
    ForJob,
    Order,
    avoid,
    begin_filling,
    close_bid,
    close_order,
    cost_at,
    erase_variables,
    insert_bid,
    is_funded,
    keep_open,
    move_on,
    place_order,
    require_open,
    waiting_orders,
)
from restake.market.query import refuse_stray_filters
from restake.market.quotes import (
    backing_of,
    candidates,
    list_bids,
    list_orders,
    list_quotes,
    lot_of,
    obstacles,
    view_bid,
    view_order,
)
from restake.market.search import list_own_offers, search_offers
