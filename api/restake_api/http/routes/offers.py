"""The offer model."""

from typing import Annotated

from litestar import Router, delete, get, patch, post
from litestar.params import FromQuery, JSONBody, QueryParameter

from restake import leases, market, trading, wire
from restake.primitives.clock import SECONDS_PER_DAY
from restake.primitives.ids import OfferId
from restake_api.http.request import PAGE, ApiRequest, Cursor, InPath, Limit

Query = Annotated[
    str, QueryParameter(max_length=1000, description="Terms such as `gpu=H100 count>=2 price<3`")
]
Days = Annotated[int, QueryParameter(ge=1, le=7)]


@get("/offers", security=[{}])
async def search_offers(
    request: ApiRequest,
    q: Query = "",
    sort: FromQuery[wire.OfferSort] = "value",
    cursor: Cursor = None,
    limit: Limit = PAGE,
) -> wire.Page[wire.Offer]:
    """Search the offers that can be taken now. Every filter goes in `q`."""
    market.refuse_stray_filters(request.query_params)
    return await request.runtime.read(lambda tx: market.search_offers(tx, q, sort, cursor, limit))


@get("/offers/{offer_id:int}", security=[{}])
async def show_offer(request: ApiRequest, offer_id: InPath[OfferId]) -> wire.Offer:
    """Show one offer, on sale or not."""
    return await request.runtime.read(lambda tx: market.view_offer(tx, tx.get(market.Offer, offer_id)))


@get("/prices", security=[{}])
async def list_prices(request: ApiRequest, days: Days = 1) -> list[wire.Prices]:
    """Get what each class was leased for, in the leases that began in the last so many days."""
    return await request.runtime.read(lambda tx: leases.recent_prices(tx, days * SECONDS_PER_DAY))


@get("/account/offers")
async def list_own_offers(
    request: ApiRequest, cursor: Cursor = None, limit: Limit = PAGE
) -> wire.Page[wire.Offer]:
    """List your own offers, in every state."""
    return await request.read(lambda tx, me: market.list_own_offers(tx, me, cursor, limit))


@post("/offers")
async def publish_offer(request: ApiRequest, data: JSONBody[wire.PublishOffer]) -> wire.Offer:
    """Put a machine's proved GPUs on sale."""
    return await request.write("sell", lambda tx, me: trading.publish_offer(tx, me, data))


@patch("/offers/{offer_id:int}")
async def change_offer(
    request: ApiRequest, offer_id: InPath[OfferId], data: JSONBody[wire.ChangeOffer]
) -> wire.Offer:
    """Reprice, pause or resume. Running leases keep their price."""
    return await request.write("sell", lambda tx, me: trading.change_offer(tx, me, offer_id, data))


@delete("/offers/{offer_id:int}", status_code=200)
async def withdraw_offer(request: ApiRequest, offer_id: InPath[OfferId]) -> wire.Offer:
    """Take an offer off sale for good. Its running leases finish."""
    return await request.write("sell", lambda tx, me: trading.withdraw_offer(tx, me, offer_id))


@post("/offers/{offer_id:int}/take")
async def take_offer(
    request: ApiRequest, offer_id: InPath[OfferId], data: JSONBody[wire.TakeOffer]
) -> wire.Lease:
    """Rent from an offer. It holds the funds and reserves the GPUs, or does neither."""
    return await request.buy(lambda tx, me: trading.take_offer(tx, me, offer_id, data))


router = Router(
    "/",
    tags=["offers"],
    route_handlers=[
        *(search_offers, show_offer, list_prices, list_own_offers),
        *(publish_offer, change_offer, withdraw_offer, take_offer),
    ],
)
