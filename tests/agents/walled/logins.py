"""Real agents on the operator's login, at a provider whose refresh tokens work once."""

import base64
import json
import ssl
import time
from pathlib import Path

import pytest
import trustme
from aiohttp import web
from msgspec.structs import replace

from laneway.agents.presets import PRESETS
from tests.agents.real import Gateway
from tests.support import island
from tests.support.model_stub import ModelStub
from tests.support.repositories import CHANNEL, seat, write

HOUR = 3600


def jwt(**claims):
    claims["https://api.openai.com/auth"] = {"chatgpt_account_id": "a", "chatgpt_user_id": "u"}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, "unsigned"))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


class Provider(ModelStub):
    """Each refresh ends the access token and the refresh token that came before."""

    def __init__(self):
        super().__init__()
        self.refreshes, self.reused = 0, []
        self.issue(HOUR)

    @property
    def refresh_token(self):
        return f"refresh-token-{self.refreshes}"

    def issue(self, lifetime):
        self.expiry = int(time.time() + lifetime)
        self.access_token = jwt(exp=self.expiry, number=self.refreshes)

    async def _get(self, http):
        account = {"id": "a", "workspace_backend_origin": "https://chatgpt.com"}
        return web.json_response(
            {"accounts": [account | {"account_routing_override": "NO_CONSTRAINT"}]}
        )

    async def _handle(self, http):
        if not http.path.endswith("/oauth/token"):
            if http.headers.get("Authorization") != f"Bearer {self.access_token}":
                return web.json_response({"error": {"message": "The token is old."}}, status=401)
            return await super()._handle(http)
        form = await (http.json() if http.content_type.endswith("json") else http.post())
        if form["refresh_token"] != self.refresh_token:
            self.reused += filter(None, [form["refresh_token"]])
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.refreshes += 1
        self.issue(HOUR)
        tokens = {"access_token": self.access_token, "refresh_token": self.refresh_token}
        more = {"id_token": jwt(), "expires_in": HOUR, "scope": "user:inference user:profile"}
        return web.json_response(tokens | more)

    async def answer_at_the_real_names(self, certificate):
        authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(*island.NAMES[island.PUBLIC].split()).configure_cert(tls)
        authority.cert_pem.write_to_path(certificate)
        await web.TCPSite(self._runner, island.PUBLIC, 443, ssl_context=tls).start()

    def login_for(self, name):
        access, refresh, expiry = self.access_token, self.refresh_token, self.expiry * 1000
        if name == "claude":
            oauth = {"accessToken": access, "refreshToken": refresh, "expiresAt": expiry}
            return {"claudeAiOauth": oauth | {"scopes": ["user:inference", "user:profile"]}}
        if name == "opencode":
            return {
                "openai": {"type": "oauth", "access": access, "refresh": refresh, "expires": expiry}
            }
        tokens = {"access_token": access, "refresh_token": refresh, "id_token": jwt()}
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        return {"auth_mode": "chatgpt", "tokens": tokens | {"account_id": "a"}, "last_refresh": now}


def without_a_key(name, env, certificate):
    unwanted = ("ANTHROPIC_API_KEY", "OPENCODE_DISABLE_DEFAULT_PLUGINS")
    env = {k: v for k, v in env.items() if k not in unwanted and not k.upper().endswith("_PROXY")}
    env |= dict.fromkeys(("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"), str(certificate))
    if name == "codex":
        config = Path(env["CODEX_HOME"], "config.toml")
        text = config.read_text().replace('env_key = "STUB_KEY"', "requires_openai_auth = true")
        config.write_text(f"features.enable_request_compression = false\n{text}")
    if name == "opencode":
        env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"enabled_providers": ["openai"]})
    return env


@pytest.mark.parametrize("name", ["claude", "codex", "opencode"])
async def test_a_login_serves_many_sandboxes_across_refreshes(name, tmp_path):
    certificate, kind = tmp_path / "company.pem", PRESETS[name].belongings.login
    lanes = [seat(chat, CHANNEL.replace("C1", chat)) for chat in ("C1", "C2")]
    async with (
        Provider() as provider,
        Gateway(name, provider, tmp_path, permissions="auto") as gateway,
    ):
        await provider.answer_at_the_real_names(certificate)
        gateway.spec = replace(gateway.spec, env=without_a_key(name, gateway.spec.env, certificate))
        login = kind.operators(gateway.spec.env)
        await gateway.start()
        for refreshes, left in enumerate((HOUR, kind.renews_at - 40, -HOUR)):
            provider.issue(left)
            write(login.parent, {login.name: json.dumps(provider.login_for(name))})
            for lane in lanes:
                assert (await gateway.ask("hello", lane)).text == "echo: hello"
            assert (provider.refreshes, provider.reused) == (refreshes, [])
            assert provider.refresh_token in login.read_text()
            assert provider.access_token in gateway.agent.secrets()

        files = [path for path in gateway.project.state.rglob("*") if path.is_file()]
        assert len([path for path in files if path.name == login.name]) == len(lanes)
        assert [path for path in files if b"refresh-token-" in path.read_bytes()] == []
