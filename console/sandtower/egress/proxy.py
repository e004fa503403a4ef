"""Serves one connection from the sandbox: plain HTTP requests, or one CONNECT tunnel."""

import asyncio
import contextlib

import h11

from sandtower.egress.link import RelayLink, RelayStream
from sandtower.egress.messages import (
    HttpPeer,
    Rejection,
    answer,
    forwarded_headers,
    forwarded_request,
    read_target,
)
from sandtower.egress.pipes import alongside, copy
from sandtower.egress.router import Route, Router

_LINGER = 2.0
_HALF_CLOSED_FOR = 30.0


async def serve(router: Router, link: RelayLink, stream: RelayStream) -> None:
    """Closes the stream after a clean end. The link resets one that is left open."""
    client = HttpPeer(h11.SERVER, stream)
    with contextlib.suppress(OSError, h11.ProtocolError):
        while await _answer_one(router, link, stream, client):
            client.state.start_next_cycle()
        stream.write_eof()
        # Closing on unread bytes resets a connection, and the client would lose the answer.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LINGER):
                while await stream.read():
                    pass
        stream.close()


async def _answer_one(
    router: Router, link: RelayLink, stream: RelayStream, client: HttpPeer
) -> bool:
    """Returns whether another request may follow."""
    method = b""
    try:
        request = await _receive(client)
        if not isinstance(request, h11.Request):
            return False
        method = request.method
        target = read_target(request)
        async with router.route(target, link, stream) as route:
            if target.path is None:
                await _tunnel(client, stream, route)
            else:
                await _forward(
                    client, stream, forwarded_request(request, target, route.proxy), route
                )
    except Rejection as rejection:
        # Raises if an answer has begun, which leaves only a reset to show that it is not whole.
        await client.send(*answer(rejection, with_body=method != b"HEAD"))
    return client.state.our_state is client.state.their_state is h11.DONE


async def _receive(client: HttpPeer) -> h11.Event:
    try:
        return await client.receive()
    except h11.RemoteProtocolError as error:
        raise Rejection(error.error_status_hint, "The request is not valid HTTP/1.1.") from None


async def _tunnel(client: HttpPeer, stream: RelayStream, route: Route) -> None:
    if not isinstance(await _receive(client), h11.EndOfMessage):
        raise Rejection(400, "A CONNECT request has no body.")
    await client.send(h11.Response(status_code=200, reason=b"Connected", headers=[]))
    uploaded = asyncio.Event()

    async def upload() -> None:
        # What the host sent before it stopped listening is still to be delivered.
        with contextlib.suppress(OSError):
            await copy(stream, route.pipe, client.state.trailing_data[0])
        uploaded.set()
        await _abandoned(stream)

    async def download() -> None:
        await copy(route.pipe, stream, route.early)
        await uploaded.wait()

    await alongside(download(), upload())


async def _forward(
    client: HttpPeer, stream: RelayStream, request: h11.Request, route: Route
) -> None:
    host = HttpPeer(h11.CLIENT, route.pipe)

    async def upload() -> None:
        # A host may answer, and close, without reading the whole body.
        with contextlib.suppress(OSError):
            await host.send(request)
            while isinstance(event := await _receive(client), h11.Data):
                await host.send(event)
            await host.send(h11.EndOfMessage())
        await _abandoned(stream)

    await alongside(_download(host, client, route), upload())


async def _download(host: HttpPeer, client: HttpPeer, route: Route) -> None:
    while True:
        try:
            event = await host.receive()
        except (OSError, h11.RemoteProtocolError):
            raise Rejection(502, "The host broke off, or did not answer in HTTP.") from None
        match event:
            case h11.InformationalResponse(status_code=100):
                await client.send(h11.InformationalResponse(status_code=100, headers=[]))
            case h11.Response(status_code=407) if route.proxy is not None:
                raise Rejection(502, "The host's upstream proxy answered 407.")
            case h11.Response(status_code=status, reason=reason):
                headers = forwarded_headers(event.headers.raw_items())
                await client.send(h11.Response(status_code=status, reason=reason, headers=headers))
            case h11.Data():
                await client.send(event)
            case h11.EndOfMessage():
                return await client.send(h11.EndOfMessage())


async def _abandoned(stream: RelayStream) -> None:
    """Raises once the client has closed its half and nothing has gone to it for a long time.

    Only a write tells a client that has gone from one that still listens, so without this a
    silent host would keep the connection, and its place under the limit, for ever.
    """
    await stream.hung_up.wait()
    written = -1
    while written != stream.written or stream.stalled:
        written = stream.written
        await asyncio.sleep(_HALF_CLOSED_FOR)
    raise ConnectionResetError
