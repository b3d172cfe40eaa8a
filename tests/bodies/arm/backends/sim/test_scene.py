import itertools
import math

import pytest

from quackd_mcp.bodies.arm.backends.sim.scene import read_scene
from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.models.catalogue import SO100, SO101
from quackd_mcp.common.errors import UsageError
from tests.support.commands import on_asyncio
from tests.support.sim import bench, load_scene


@pytest.fixture
def scene(tmp_path):
    def load(text, seed=None):
        (path := tmp_path / "scene.yaml").write_bytes(text.encode())
        return load_scene(SO101, path, seed)

    return load


def test_a_file_as_notepad_saves_it_sets_the_objects(scene):
    text = """objects:
      - {name: can, shape: Cylinder, colour: Blue, size: [0.04, 0.04, 0.06], position: [0.2, -0.1], mass: 0.1}
      - {name: tray, shape: pad, size: [0.1, 0.06], position: [0.2, -0.1], yaw: 90}
    """
    can, tray = scene("\ufeff" + text.replace("\n", "\r\n"))
    assert (can.shape, can.colour, can.mass_kg, can.box.centre) == ("cylinder", "blue", 0.1, (0.2, -0.1, 0.03))
    assert tray.box.reach((0, 1, 0)) == pytest.approx(0.05)
    assert scene("objects: []") == []


def test_a_seed_scatters_what_has_no_position_the_same_way_each_time_and_apart(scene):
    text = "objects: [{name: a}, {name: b}, {name: c}, {name: d, position: [0.2, 0]}]"
    assert scene(text, 1) == scene(text, 1) != scene(text, 2)
    for seed in range(30):
        things = scene(text, seed)
        assert things[3].box.centre == (0.2, 0, 0.015)
        assert min(math.dist(a.box.centre, b.box.centre) for a, b in itertools.combinations(things, 2)) > 0.055
    assert load_scene(SO101, None, None)[0].box.centre == (0.23, 0, 0.015) != load_scene(SO101, None, 0)[0].box.centre


@pytest.mark.parametrize(
    ("item", "complaint"),
    [
        ("{name: b, size: 30}", "scene.yaml:3: objects.1.size: .* metres"),
        ("{name: b, position: [200, 0]}", "position: is off the table"),
        ("{name: b, position: [0.21, 0.01]}", "overlaps 'a'"),
        ("{name: b, position: [0.05, 0]}", "overlaps the arm"),
        ("{name: b, shape: sphere, size: [0.03, 0.03, 0.05]}", "give a sphere one length"),
        ("{name: b, shape: cylinder, size: [0.1, 0.02, 0.03]}", "to lay it down"),
        ("{name: b}\nstart: {holding: c}", "scene.yaml:4: start.holding: no object is called 'c'"),
        ("{name: b}\nstart: {holding: a}", "has a position on the table"),
        ("{name: b, size: 0.08}\nstart: {holding: b}", "80 mm wide"),
        ("{name: b}\nstart: {pose: {elbow: 3}}", "did you mean 'elbow_flex'"),
        ("{name: b}\nstart: {pose: [0, 80, 0, 0, 0]}", "would be in the table"),
        ("{name: b}\nstart: {pose: [0, 0, 0, 0, 400]}", "wrist_roll 400 is outside"),
        ("{name: A}", "'A' is used twice"),
        ("{name: b, color: red}", "did you mean 'colour'"),
        ("{name: b, mass: .nan}", "objects.1.mass"),
        ('{name: "b\\e[2J"}', "objects.1.name: use up to 60 printable"),
        ("{name: b, size: 0.3}\n- {name: c, size: 0.3}\n- {name: d, size: 0.3}", "no room is left within reach"),
    ],
)
def test_a_mistake_is_named_with_its_place(scene, item, complaint):
    with pytest.raises(UsageError, match=complaint):
        scene(f"objects:\n- {{name: a, position: [0.2, 0]}}\n- {item}\n")


@on_asyncio
@pytest.mark.parametrize("model", [SO101, SO100])
async def test_props_stay_where_they_are_put_and_a_thing_starts_in_the_jaws(tmp_path, model):
    (path := tmp_path / "scene.yaml").write_text("""
        start: {pose: {shoulder_pan: 20}, holding: Pen}
        objects:
          - {name: pen, shape: cylinder, size: [0.14, 0.012, 0.012]}
          - {name: cup, shape: cup, position: [0.25, 0.12]}
          - {name: tray, shape: tray, position: [0.22, -0.1]}
          - {name: ball, shape: sphere, position: [0.2, 0.03]}
    """)
    scene = read_scene(model, path, None)
    async with bench(SimServos(model, *scene)) as arm:
        await arm.body.arm.dwell(1)
        state = (await arm.must("report_state")).state
        assert state.holding and state.held == "pen" and arm.body.arm.snapshot.position[0] == pytest.approx(20, abs=1)
        assert all(math.dist(arm.where(thing.name), thing.box.centre) < 0.001 for thing in scene.things[1:])
        assert arm.where("pen")[2] > 0.05
