"""The least that a Textual app can do: repaint a 7x10 grid, and learn nothing."""

import numpy as np
from rich.segment import Segment
from rich.style import Style
from textual.app import App
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Footer, Static

SHADES = [Style(color="white", bgcolor=f"#{i * 4:02x}40{255 - i * 4:02x}") for i in range(64)]


class Grid(Widget):
    shades = np.zeros((7, 10), int)

    def render_line(self, y):
        row = self.shades[y // 3] if y < 21 else []
        return Strip([Segment("▸".center(7), SHADES[shade]) for shade in row])


class Floor(App):
    BINDINGS = (("q", "quit", "Quit"), ("space", "play", "Play"), ("s", "step", "Step"))
    steps, playing = 0, False

    def compose(self):
        self.status, self.grid = Static("step 0"), Grid()
        yield from (self.status, self.grid, Footer())

    def on_mount(self):
        self.timer = self.set_interval(1 / 60, self.action_step, pause=True)

    def action_play(self):
        self.playing = not self.playing
        self.timer.resume() if self.playing else self.timer.pause()

    def action_step(self):
        self.steps += 1
        self.status.update(f"step {self.steps}", layout=False)
        self.grid.shades = np.random.randint(64, size=(7, 10))
        self.grid.refresh()


if __name__ == "__main__":
    Floor().run()
