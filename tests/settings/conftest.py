import pytest

from sandtower.core.errors import UsageError
from sandtower.settings.resolve import plan_tasks


class Desk:
    """A user's folder, environment and home."""

    def __init__(self, home, root):
        self.home = home
        self.root = root
        self.folder = root / "user" / "work"
        self.folder.mkdir(parents=True)
        self.environ = {"HOME": str(root / "user")}

    def write(self, name, content=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def configure(self, text):
        self.home.config.write_text(text)

    def plan(self, *prompts, file=None, each=None, **flags):
        prompts = prompts or (() if file else ("p",))
        return plan_tasks(
            self.home, self.environ, self.folder, prompts=prompts, file=file, each=each, flags=flags
        )

    def spec(self, **options):
        (spec,) = self.plan(**options).specs
        return spec

    def read(self, name, content, **flags):
        self.write(name, content)
        return self.plan(file=name, **flags)

    @staticmethod
    def refusal(action, *arguments, **options):
        with pytest.raises(UsageError) as caught:
            action(*arguments, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)


@pytest.fixture
def desk(home, tmp_path):
    return Desk(home, tmp_path.resolve())
