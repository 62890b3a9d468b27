"""The regions of the main screen."""

import itertools
from dataclasses import replace
from functools import cache

import pytest
from support.app_driver import launch_app, run_async_test
from textual.geometry import Region

from tdtui.timeline.run import MAX_LANES
from tdtui.ui.main.layout import (
    LayoutRequest,
    PageRequest,
    compute_layout,
)
from tdtui.ui.pane_screen import MIN_TERMINAL_SIZE
from tdtui.worlds.load import BUILTIN_WORLDS, load_world

# Both sides of each breakpoint, and the common sizes.
WIDTHS = MIN_TERMINAL_SIZE[0], 77, 78, 80, 111, 112, 120, 200
HEIGHTS = MIN_TERMINAL_SIZE[1], 24, 29, 30, 35, 36, 45, 46, 60
SIZES = list(itertools.product(WIDTHS, HEIGHTS))
TIGHT_SIZES = MIN_TERMINAL_SIZE, (80, 24)
SAMPLE_STRIDE = 7  # coprime to the counts of heights and of activities
GRID_PANES = "lane", "heading", "legend", "estimates"
CLIFF = load_world("cliff")

compute_cached_layout = cache(compute_layout)


def measure_page_height(width, is_spaced):
    return 2 + 300 // width + is_spaced


def generate_fixed_requests(world):
    """Yield a request for `world` with each lane count, in each activity except reading."""
    for lane_count in range(1, MAX_LANES + 1):
        for activity in ("watching", "inspecting", "editing", "graph"):
            yield LayoutRequest(world, lane_count, activity)
        yield LayoutRequest(world, lane_count, has_wide_curves=True)


def generate_reading_requests(world):
    for lane_count in range(1, MAX_LANES + 1):
        for evidence in ("", "values", "step", "return"):
            page = PageRequest(measure_page_height, evidence)
            yield LayoutRequest(world, lane_count, "reading", page=page)


def select_panel_regions(regions):
    return {name: region for name, region in regions.items() if not name.startswith(GRID_PANES)}


def generate_cases(world_index, requests):
    """Yield a sample of (size, request) that has each size and each of `requests`.

    `TIGHT_SIZES` get every request. Any `SAMPLE_STRIDE` consecutive worlds cover all pairs.
    """
    for size_index, size in enumerate(SIZES):
        for request_index, request in enumerate(requests):
            is_sampled = (world_index + size_index + request_index) % SAMPLE_STRIDE == 0
            if is_sampled or size in TIGHT_SIZES:
                yield size, request


@pytest.mark.parametrize("name", BUILTIN_WORLDS)
def test_regions_are_disjoint_within_the_screen_and_independent_of_the_world(name):
    world = load_world(name)
    requests = [*generate_fixed_requests(world), *generate_reading_requests(world)]
    for size, request in generate_cases(BUILTIN_WORLDS.index(name), requests):
        regions = compute_layout(*size, request)
        case = size, request.lane_count, request.activity, request.page
        assert all(Region(0, 0, *size).contains_region(r) for r in regions.values()), case
        assert all(min(r.size) > 0 for r in regions.values()), case
        assert not any(a.overlaps(b) for a, b in itertools.combinations(regions.values(), 2)), case
        if not request.page:
            expected = compute_cached_layout(*size, replace(request, world=CLIFF))
            assert select_panel_regions(regions) == select_panel_regions(expected), case


def test_long_message_takes_only_the_line_of_the_timeline():
    for size, request in itertools.product(SIZES, generate_fixed_requests(CLIFF)):
        expected = dict(compute_cached_layout(*size, request))
        expected["narrator"] = expected["narrator"].union(expected.pop("timeline"))
        assert compute_layout(*size, replace(request, has_long_message=True)) == expected


@run_async_test
async def test_every_pane_has_a_panel():
    requests = [*generate_fixed_requests(CLIFF), *generate_reading_requests(CLIFF)]
    requests.append(LayoutRequest(load_world("random-walk"), 1))  # one row, with its estimates
    layouts = (compute_cached_layout(*size, request) for size in SIZES for request in requests)
    async with launch_app() as driver:
        assert set(driver.app.main_screen.renderer.panels) == set().union(*layouts)


@run_async_test
async def test_interrupted_animation_requests_no_frames_in_a_too_small_terminal():
    async with launch_app() as driver:
        screen, driver.app.animation_level = driver.app.main_screen, "full"
        await driver.press("s")
        assert screen.needs_frames
        await driver.pilot.resize_terminal(50, 15)
        await driver.wait_until_idle()
        assert "needs 60x20" in driver.text and not screen.needs_frames


@pytest.mark.parametrize("size", [(80, 24), (120, 40)])
@run_async_test
async def test_regions_are_the_same_from_step_to_step(size):
    async with launch_app(size=size) as driver:
        panes = driver.app.main_screen.panes
        names = "lane0", "legend", "settings", "step", "curves"
        expected = [panes.regions[name] for name in names]
        assert all(region.area for region in expected)
        for key in "ssssssnn":
            await driver.press(key)
            assert [panes.regions[name] for name in names] == expected
