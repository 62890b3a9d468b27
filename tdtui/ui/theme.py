"""The Textual theme that gives built-in widgets the colours of tdtui's palette."""

from textual.theme import Theme

from tdtui.rendering.styles import DisplayOptions


def build_theme(display: DisplayOptions) -> Theme:
    palette = display.palette
    return Theme(
        name="tdtui-dark" if display.is_dark else "tdtui-light",
        primary=palette.accent,
        secondary=palette.dim,
        accent=palette.accent,
        error=palette.danger,
        foreground=palette.foreground,
        background=palette.background,
        surface=palette.background,
        panel=palette.panel,
        dark=display.is_dark,
        variables={
            "scrollbar": palette.border,
            "scrollbar-background": palette.background,
            "input-cursor-background": palette.foreground,
            "input-cursor-foreground": palette.background,
            "input-selection-background": palette.accent,
            "input-selection-foreground": palette.background,
        },
    )
