"""An MCP server with its own issuer, both on the official Python SDK. Each refresh token works once."""

import secrets
import sys
import time
from typing import Any

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken

PORT = int(sys.argv[1])
RESOURCE = f"http://127.0.0.1:{PORT}/mcp"
Client = OAuthClientInformationFull


class Issuer(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(self) -> None:
        self.known: dict[str, Any] = {}
        self.required = "notes.read"
        self.renewals = 0

    async def get_client(self, client_id: str) -> Any:
        return self.known.get(client_id)

    async def register_client(self, client_info: Client) -> None:
        self.known[str(client_info.client_id)] = client_info

    async def authorize(self, client: Client, params: AuthorizationParams) -> str:
        assert params.resource == RESOURCE
        code, terms = secrets.token_hex(16), params.model_dump(exclude={"state"})
        self.known[code] = AuthorizationCode(
            code=code, client_id=str(client.client_id), expires_at=time.time() + 60, **terms
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client: Client, authorization_code: str) -> Any:
        return self.known.pop(authorization_code, None)

    async def exchange_authorization_code(
        self, client: Client, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return self.issue(client, authorization_code.scopes)

    async def load_refresh_token(self, client: Client, refresh_token: str) -> Any:
        return self.known.pop(refresh_token, None)

    async def exchange_refresh_token(
        self, client: Client, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        self.renewals += 1
        return self.issue(client, scopes)

    async def load_access_token(self, token: str) -> Any:
        return self.known.get(token)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        self.known.pop(token.token, None)

    def issue(self, client: Client, scopes: list[str]) -> OAuthToken:
        access, refresh, owner = (
            f"access-{secrets.token_hex(16)}",
            f"refresh-{secrets.token_hex(16)}",
            str(client.client_id),
        )
        self.known[access] = AccessToken(token=access, client_id=owner, scopes=scopes, resource=RESOURCE)
        self.known[refresh] = RefreshToken(token=refresh, client_id=owner, scopes=scopes, resource=RESOURCE)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600, scope=" ".join(scopes))


issuer = Issuer()
settings = AuthSettings.model_validate(
    {
        "issuer_url": f"http://127.0.0.1:{PORT}",
        "resource_server_url": RESOURCE,
        "required_scopes": ["notes.read"],
        "client_registration_options": ClientRegistrationOptions(enabled=True),
    }
)
server = MCPServer("notes", log_level="ERROR", auth_server_provider=issuer, auth=settings)


@server.tool()
def end_tokens(kind: str) -> list[str]:
    """Ends the tokens whose names begin so. Gives the renewals so far, and those tokens backwards."""
    ended = [token for token in issuer.known if token.startswith(tuple(kind.split()))]
    for token in ended:
        del issuer.known[token]
    return [str(issuer.renewals), *(token[::-1] for token in ended)]


server.run("streamable-http", host="127.0.0.1", port=PORT)
