import pytest

LOOSE = [
    ("approve: auto", "approves code without asking", {"approve": "auto"}),
    ("network: ask", "turns on the network (ask)", {"network": "none"}),
    ("allow_host: [a.test]", "reaches a.test", {"network": "none"}),
    ("mount: ['.:/data:rw']", "at /data, writable", {"mount": []}),
    ("env: [HOME]", "passes your variable HOME", {"env": []}),
    ("base_url: http://a.test", "API key and the task's data to", {"base_url": "http://b.test"}),
    ("team: a:b", "runs a:b on this machine", {"team": "c:d"}),
    ("tools: ['a:b']", "runs a:b on this machine", {"tools": []}),
    ('setup: "ls\\nrm x\\e"', "ls\\nrm x<U+001B>", {"setup": "ls"}),
    ("gpus: all", "uses GPUs", {"gpus": "none"}),
    ("inputs: [..]", "outside its folder", {"inputs": []}),
    ("notify: [touch, x]", "runs touch x on this machine", None),
    ("rules: [{name: r, action: allow}]", 'rule "r" allows all code', None),
    ("component: {provider: a.B, config: {api_key: '${HOME}'}}", "and your HOME", None),
]


@pytest.mark.parametrize(("setting", "told", "override"), LOOSE)
def test_what_loosens_is_listed_once_unless_a_flag_overrides_it(desk, setting, told, override):
    text = f"tasks: [a, b]\ndefaults:\n  {setting}"
    (line,) = (line for line in desk.read("t.yaml", text).loosened if told in line)
    assert line.startswith(f"t.yaml, line 3, {setting.partition(':')[0]}: ")
    assert line.endswith("(2 tasks)")
    if override:
        assert desk.read("t.yaml", text, **override).loosened == []


def test_what_tightens_or_repeats_the_users_settings_is_not_listed(desk):
    desk.configure('approve = "auto"\nnetwork = "ask"\nenv = ["HOME"]')
    desk.write("data/a.csv")
    text = "prompt: a\napprove: auto\nnetwork: none\nenv: HOME\nmemory: 2g\ninputs: [data, .]\n"
    assert desk.read("t.yaml", text + "rules: [{name: r, action: deny}]").loosened == []


def test_a_later_row_cannot_slip_through(desk):
    (line,) = desk.read("t.csv", "prompt,approve\na,\nb,auto\n").loosened
    assert line == "t.csv, row 3, approve: approves code without asking"


def test_inputs_are_followed_through_links_and_secrets_are_noticed(desk):
    outside = desk.write("../private/notes.txt").resolve()
    (desk.folder / "link").symlink_to(outside.parent)
    secret = desk.write(".ssh/config")
    assert desk.read("t.yaml", "prompt: a\ninputs: [link/notes.txt, .ssh/config]").loosened == [
        f"t.yaml, line 2, inputs: reads {outside}, which is outside its folder",
        f"t.yaml, line 2, inputs: reads {secret}, which may hold secrets",
    ]


def test_a_profile_loosens_by_what_it_adds_and_by_what_it_replaces(desk):
    desk.configure(
        'profile = "strict"\n[profiles.open]\nnetwork = "ask"\n[profiles.strict]\n'
        'runtime = "runsc"\napprove = "deny"\nrules = [{name = "r", action = "deny"}]'
    )
    assert desk.read("t.yaml", "prompt: a\nprofile: open").loosened == [
        f"t.yaml, line 2, profile: {what}"
        for what in (
            "lets code be approved",
            'drops your rule "r"',
            "turns on the network (ask)",
            "does not use your runtime runsc",
        )
    ]
    assert desk.plan(file="t.yaml", profile="open").loosened == []
