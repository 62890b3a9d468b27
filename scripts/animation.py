"""Record the real app in a pseudo-terminal for the README: python scripts/animation.py

Needs the `test` extra and the DejaVu fonts. The app sets its own speed, so recordings differ.
"""

import re
import sys
from itertools import pairwise
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.pseudoterminal import (  # noqa: E402
    FRAME_END,
    Terminal,
    build_command,
)

OUTPUT_PATH = ROOT / "docs" / "race.gif"
SIZE = 120, 40
AUTO_RUN_SECONDS = 40  # within which a run at `auto` speed pauses
# The seconds between samples, and how much faster than real time they are shown.
SLOW_SAMPLING, FAST_SAMPLING = (0.1, 1), (0.6, 3)
FINAL_FRAME_MILLISECONDS = 3_000


def record(terminal, keys):
    """Press `keys`, and return (time, bytes) for each frame. Rendering now would slow the app."""
    terminal.press(keys)
    frames, pending = [], b""
    for timestamp, data in terminal.read(AUTO_RUN_SECONDS):
        *complete_frames, pending = (pending + data).split(FRAME_END)
        frames += [(timestamp, frame) for frame in complete_frames]
    return frames


def has_goal_paths(screen_text):
    """Return whether `screen_text` gives a path's length, and reports no path that fails."""
    has_length = re.search(r"path: \d+ steps", screen_text)
    return bool(has_length) and not re.search(r"path (loops|falls|ends) at", screen_text)


def render_frames(terminal, frames, opening_seconds):
    """Return (image, milliseconds) for `frames`, sped up between the opening and the final walk."""
    samples, next_sample_time = [], 0.0
    for timestamp, frame in frames:
        terminal.draw(frame)
        is_following_path = "greedy actions, not exploring" in terminal.text
        is_real_time = timestamp - frames[0][0] < opening_seconds or is_following_path
        interval, speedup = SLOW_SAMPLING if is_real_time else FAST_SAMPLING
        if timestamp >= next_sample_time:
            samples.append((timestamp, speedup, terminal.render_image()))
            next_sample_time = timestamp + interval
    if "paused" not in terminal.text or not has_goal_paths(terminal.text):
        sys.exit("This take did not end on a greedy path. Run the script again.")
    images = [
        (image, round(1000 * min(end - timestamp, 1.5) / speedup))
        for (timestamp, speedup, image), (end, _, _) in pairwise(samples)
    ]
    return [*images, (terminal.render_image(), FINAL_FRAME_MILLISECONDS)]


def save(pictures):
    """Write `pictures` as a GIF with one palette, so that each frame holds only what changed."""
    images, durations = zip(*pictures, strict=True)
    width, height = images[0].size
    samples = images[::8]
    sheet = Image.new("RGB", (width, height * len(samples)))
    for i, image in enumerate(samples):
        sheet.paste(image, (0, i * height))
    palette = sheet.quantize(127, Image.Quantize.MAXCOVERAGE, kmeans=2)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    first.save(
        OUTPUT_PATH, save_all=True, append_images=rest, duration=durations, loop=0, optimize=True
    )


if __name__ == "__main__":
    with Terminal(build_command("cliff", "--paused"), SIZE) as terminal:
        terminal.wait_for("step 0")
        task = terminal.render_image(), 1_000
        alone = render_frames(terminal, record(terminal, "space"), opening_seconds=9)
        terminal.press("x")
        terminal.wait_for("Q-learning")
        race = render_frames(terminal, record(terminal, "space"), opening_seconds=0)
    # Viewers that show only one picture get the first: the single agent, having learned.
    save(pictures := [(alone[-1][0], 1_200), task, *alone, *race])
    size = OUTPUT_PATH.stat().st_size
    print(f"{OUTPUT_PATH.relative_to(ROOT)}: {len(pictures)} pictures, {size:,} bytes")
