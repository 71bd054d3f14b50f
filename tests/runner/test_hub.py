"""The line between ringcheck and its ranks."""

import asyncio
import os

import pytest

from ringcheck.launch.launchers import launcher_named
from ringcheck.model.errors import UsageError
from ringcheck.ranks.link import Link
from ringcheck.runner.hub import Hub


def test_the_hub_hears_only_those_who_know_its_token(monkeypatch):
    async def run():
        async with Hub().listen(launcher_named("local"), remote=False) as hub:
            for name, value in {**hub.env, "RINGCHECK_RANK": "7", "RINGCHECK_SIZE": "8"}.items():
                monkeypatch.setenv(name, value)
            reader, writer = await asyncio.open_connection(
                "127.0.0.1", hub.env["RINGCHECK_HUB_PORT"]
            )
            writer.write(bytes(52) + b"stranger\n")
            assert len(await reader.read()) == 48
            writer.close()

            link = await asyncio.to_thread(Link)
            link.send(b"hello")
            assert await hub.receive() == (7, b"hello\n")

            os.environ["RINGCHECK_HUB_TOKEN"] = "of another job"
            with pytest.raises(ConnectionError, match="something else answers"):
                await asyncio.to_thread(Link)
        assert await asyncio.to_thread(link.receive) is None

    asyncio.run(run())


@pytest.mark.parametrize("address", ["192.0.2.99", "\u00fc..x"])
def test_an_address_that_is_not_ours_is_refused(monkeypatch, address):
    async def listen():
        async with Hub().listen(launcher_named("mpich"), remote=True):
            pass

    monkeypatch.setenv("RINGCHECK_ADDRESS", address)
    with pytest.raises(UsageError, match="set RINGCHECK_ADDRESS to an IPv4 address"):
        asyncio.run(listen())
