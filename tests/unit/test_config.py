"""What pitbird.toml may say, and how a mistake in it is explained."""

from pathlib import Path

import pytest

from pitbird.tasks_lib.arms.resolve import resolve_arm
from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.model import PitbirdError
from tests.helpers import write


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[run]\nbuget_usd = 1", "[run]: unknown key 'buget_usd'. Did you mean 'budget_usd'?"),
        ("[arms.a]\nprice = {input = 1, outptu = 2}", "Did you mean 'output'?"),
        ("[arm.a]", "Did you mean 'arms'?"),
        ('[arms.a]\nlike = "b"\n[arms.b]\nlike = "a"', "circle"),
        ('[suites.s]\ncases = "x"\narms = ["nope"]', "no arm named 'nope'"),
        ("[run]\n\nconcurrency = ", "line 3"),
        ('[arms.a]\napi_key_env = "sk-live-1234"', "api_key_env"),
        ('[arms]\nmodel = "m"', "[arms.NAME]"),
    ],
)
def test_a_bad_config_names_its_fix(text, words):
    write({"pitbird.toml": text + "\n"})
    with pytest.raises(PitbirdError) as refusal:
        load_config(Path.cwd())
    assert words in str(refusal.value)
    assert "sk-live" not in str(refusal.value)


def test_like_inherits_the_endpoint_and_never_the_price():
    text = (
        '[arms.a]\nmodel = "a"\nbase_url = "http://127.0.0.1/v1"\napi_key_env = "K"\n'
        'price = {input = 1, output = 2}\n[arms.b]\nlike = "a"\n'
    )
    write({"pitbird.toml": "\ufeff" + text.replace("\n", "\r\n")})
    arm = load_config(Path.cwd()).arms["b"]
    assert (arm.base_url, arm.api_key_env, arm.price) == ("http://127.0.0.1/v1", "K", None)


@pytest.mark.parametrize(
    ("arm", "words"),
    [
        ('agent = "claude"\neffort = "minimal"', "no effort 'minimal'"),
        ('agent = "claude"\ntemperature = 1', "`temperature` cannot apply to Claude Code"),
        ('agent = "claude"\ntools = ["WebSearch"]', "needs the network"),
        ('agent = "codex"\ntools = ["Read"]', "`tools` cannot apply to Codex"),
        ('command = ["x"]\neffort = "low"', "`effort` cannot apply"),
        ('command = ["x"]\ntrial_budget_usd = 1', "with no `base_url`"),
        ("max_turns = 3", "`max_turns` cannot apply to an API arm"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(arm, words):
    write({"pitbird.toml": f'[arms.a]\nmodel = "m"\n{arm}'})
    with pytest.raises(PitbirdError, match=words):
        load_config(Path.cwd())


@pytest.mark.parametrize(("agent", "variable"), [("claude", "ANTHROPIC_API_KEY"), ("codex", "OPENAI_API_KEY")])
def test_an_agent_has_its_vendors_key_on_its_vendors_host_alone(agent, variable):
    elsewhere = 'base_url = "https://gateway.invalid"'
    own = f'[arms.own]\nagent = "{agent}"\nmodel = "m"\n{elsewhere}'
    write({"pitbird.toml": f'[arms.a]\nagent = "{agent}"\nmodel = "m"\n[arms.b]\nlike = "a"\n{elsewhere}\n{own}'})
    config = load_config(Path.cwd())
    keys = [resolve_arm(name, arm, config, keyed=False).api_key_env for name, arm in config.arms.items()]
    assert keys == [variable, None, None]
