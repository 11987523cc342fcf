"""Says whether an OAuth credential works: tries it, refreshes it if it is refused, and tries it again."""

from corral.domain import clock
from corral.domain.errors import Invalid
from corral.domain.resources.vaults import (
    CredentialValidation,
    FailedProbe,
    HttpResponse,
    McpOAuth,
    RefreshReport,
    Validity,
)
from corral.net import Network
from corral.vault.credentials import Failure, Opened
from corral.vault.probe import probe
from corral.vault.refresh import Refresher


async def validate(network: Network, refresher: Refresher, workspace_id: str, found: Opened) -> CredentialValidation:
    credential, auth, secrets = found.credential, found.credential.auth, found.secret.values()
    if not isinstance(auth, McpOAuth):
        raise Invalid(f"Only mcp_oauth credentials can be validated, and {credential.id} is of type {auth.type}.")
    failed = await probe(network, auth.mcp_server_url, found.secret.value, secrets)
    status, report = _after_probe(failed), None
    if failed and failed.http_response and failed.http_response.status_code == 401:
        if auth.refresh is None:
            report = RefreshReport(status="no_refresh_token")
        elif isinstance(fresh := await refresher.replace(workspace_id, found, insist=True), Failure):
            report = RefreshReport(status="failed" if fresh.response else "connect_error", http_response=fresh.response)
            status = _after_refresh(fresh.response)
        else:
            failed = await probe(network, auth.mcp_server_url, fresh, [fresh, *secrets])
            status, report = _after_probe(failed), RefreshReport(status="succeeded")
    return CredentialValidation(
        vault_id=credential.vault_id,
        credential_id=credential.id,
        validated_at=clock.to_datetime(clock.now()),
        status=status,
        has_refresh_token=auth.refresh is not None,
        mcp_probe=failed,
        refresh=report,
    )


def _after_probe(failed: FailedProbe | None) -> Validity:
    if failed is None:
        return "valid"
    return "invalid" if failed.http_response and failed.http_response.status_code in (401, 403) else "unknown"


def _after_refresh(refusal: HttpResponse | None) -> Validity:
    """A busy or broken endpoint says nothing about the grant."""
    final = refusal and 400 <= refusal.status_code < 500 and refusal.status_code not in (408, 429)
    return "invalid" if final else "unknown"
