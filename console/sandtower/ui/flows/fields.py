"""The fields of forms for task settings, as the table of settings declares them."""

from typing import get_args

from sandtower.settings.table import SETTINGS
from sandtower.ui.dialogs.choice import NO, YES, ChoiceField
from sandtower.ui.dialogs.dialog import LineField
from sandtower.ui.dialogs.form import FormField


def setting_field(key: str, hint: str = "") -> FormField:
    flag = SETTINGS[key].flag
    if flag and flag.switch:
        return ChoiceField((YES, NO), hint)
    if flag and flag.choices:
        return ChoiceField(get_args(flag.choices), hint)
    return LineField(hint=hint)
