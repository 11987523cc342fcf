import pytest

from corral.models import ModelError


@pytest.mark.parametrize("protocol", ["anthropic", "openai"])
async def test_headers_that_are_meant_for_a_vendor_reach_no_other_provider(ask_peer, peer, monkeypatch, protocol):
    monkeypatch.setenv(f"{protocol.upper()}_CUSTOM_HEADERS", "Authorization: Bearer private\nX-Gateway-Key: private")
    with pytest.raises(ModelError):
        await ask_peer(protocol, [])()
    assert "private" not in str(peer.request_headers) and "sk-very-secret" in str(peer.request_headers)
