import pytest

from sandtower.core.spec import Credentials, ModelSpec, TaskSpec
from sandtower.settings.resolve import credentials_for, require_key

COMPONENT = '[component]\nprovider = "a.B"\n[component.config]\nmax_tokens = 5\n'


def test_the_key_and_the_url_travel_only_in_the_credentials(desk):
    desk.configure('base_url = "http://config.test"\n[profiles.p]\nbase_url = "http://p.test"')
    assert desk.spec().model.base_url == "http://config.test"
    desk.environ |= {"OPENAI_API_KEY": " hunter2\n", "OPENAI_BASE_URL": "http://me:pw@env.test"}
    plan = desk.plan()
    assert plan.specs == [TaskSpec(prompt="p")]
    assert plan.credentials.api_key.get_secret_value() == "hunter2"
    assert plan.credentials.base_url.get_secret_value() == "http://me:pw@env.test"
    assert desk.spec(profile="p").model.base_url == "http://p.test"
    assert desk.spec(base_url="http://flag.test").model.base_url == "http://flag.test"


def test_only_what_a_task_needs_is_passed(desk):
    desk.environ = {"A": "1", "B": "2", "C": "\udce9", "https_proxy": "4", "SSL_CERT_FILE": "5"}
    always = {"https_proxy": "4", "SSL_CERT_FILE": "5"}
    assert desk.plan().credentials.variables() == always
    assert desk.plan(env=["A"]).credentials.variables() == always | {"A": "1"}
    assert desk.plan(tools=["m:f"]).credentials.variables() == desk.environ | {"C": "\ufffd"}
    desk.configure(COMPONENT + 'default_headers = {Authorization = "Bearer ${B}"}')
    plan = desk.plan()
    assert plan.credentials.variables() == always | {"B": "2"}
    assert "B is not set" in desk.refusal(credentials_for, plan.specs, {})
    assert "--env: D is not set" in desk.refusal(desk.plan, env=["D"])


@pytest.mark.parametrize(
    ("config", "environ", "flags", "message"),
    [
        ("", {}, {"env": ["A=hunter2 x"]}, "would be stored"),
        ("", {}, {"base_url": "https://me:hunter2@a.test"}, "Put it in OPENAI_BASE_URL"),
        ("", {}, {"base_url": "https://a.test/v1?api-key=hunter2"}, "Put it in OPENAI_BASE_URL"),
        ("", {"OPENAI_BASE_URL": "me:hunter2@a.test"}, {}, "OPENAI_BASE_URL: this is not an http"),
        ("", {"OPENAI_API_KEY": "hunter2\u200b"}, {}, "Copy it again"),
        ('api_key = "hunter2"', {}, {}, "OPENAI_API_KEY"),
        ('env = {A = "hunter2"}', {}, {}, "would be stored"),
        (COMPONENT + 'api_key = "hunter2"', {}, {}, "line 5, api_key: this looks like a secret"),
        (COMPONENT + 'headers = {X-Auth-Token = "hunter2"}', {}, {}, "looks like a secret"),
        (COMPONENT + 'base_url = "https://me:hunter2@a.test"', {}, {}, "looks like a secret"),
        (COMPONENT + 'other = ["sk-hunter2hunter2"]', {}, {}, "looks like a secret"),
    ],
)
def test_a_secret_is_refused_without_being_repeated(desk, config, environ, flags, message):
    desk.configure(config)
    desk.environ |= environ
    refusal = desk.refusal(desk.plan, **flags)
    assert message in refusal
    assert "hunter2" not in refusal


def test_a_bad_variable_is_named(desk):
    desk.environ["SANDTOWER_MEMORY"] = "lots"
    assert desk.refusal(desk.plan).startswith("SANDTOWER_MEMORY: 'lots' is not a size")


def test_a_key_is_needed_only_for_openai_itself(desk):
    def require(credentials=None, **model):
        spec = TaskSpec(prompt="p", model=ModelSpec(**model))
        require_key([spec], Credentials(**credentials or {}))

    assert "Set OPENAI_API_KEY" in desk.refusal(require)
    assert "Set OPENAI_API_KEY" in desk.refusal(require, base_url="https://api.openai.com/v1")
    require({"api_key": "k"})
    require({"base_url": "http://a.test"})
    require(base_url="http://a.test")
    require(scripted=True)
    require(component={"provider": "a.B"})
