import math
from io import BytesIO

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from quackd_mcp.bodies.camera import Filmable
from quackd_mcp.bodies.mobile.base import BaseCommand, Twist
from tests.support.commands import on_asyncio
from tests.support.ducks import duck_text
from tests.support.mobile import MOBILE, body_of, driving

DUCK = "microduck:mock"
LIMITS = {
    "microduck": (0.3, 0.2, 1.0),
    "open_duck": (0.15, 0.2, 1.0),
    "rosbridge": (0.3, 0, 1.0),
    "xlerobot": (0.3, 0.2, 1.5),
    "alohamini": (0.25, 0.2, 1.3),
    "toddlerbot": (0.2, 0.1, 1.0),
}


@pytest.mark.parametrize("kind", MOBILE)
async def test_velocities_are_clamped_to_the_body_and_the_result_says_so(kind):
    async with driving(f"{kind}:mock") as robot:
        slid = await robot.must("walk", vx=-0.3, vy=0.2, duration_s=2)
        turned = await robot.must("move", vx=0, wz=1.5)
    vx, vy, wz = LIMITS[kind]
    assert (slid.state.pose["x"], slid.state.pose["y"]) == (-2 * vx, 2 * vy)
    assert turned.data["turned_deg"] == round(math.degrees(wz))
    assert ("limited" in turned.summary) == (wz < 1.5)
    assert turned.state.velocity == {"vx": 0, "vy": 0, "wz": 0}


@pytest.mark.parametrize("kind", MOBILE)
async def test_every_body_finds_and_reaches_every_target(kind):
    for seed, target in enumerate(["the Orange ball", "box", "person"]):
        async with driving(f"{kind}:mock", seed=seed) as robot:
            await robot.must("search_scan", target=target)
            there = await robot.must("walk_to", target=target, stop_distance=0.1)
            assert there.data["distance_m"] == pytest.approx(0.1, abs=0.011)


async def test_the_virtual_clock_runs_only_while_something_moves():
    async with driving(DUCK) as duck:
        for tool in ("report_state", "stop", "quack", "gaze", "stand", "search_scan"):
            await duck.must(tool)
        await anyio.sleep(0.02)
        assert duck.body.now() == 0
        moved = await duck.must("move", vx=0.1, duration_s=7.23)
        assert duck.body.now() == pytest.approx(7.23)
        assert moved.state.battery_percent == 99.8


async def test_seeking_fails_without_sight_or_time():
    async with driving(DUCK) as duck:
        assert "search_scan first" in (await duck("go_to", target="person")).summary
        assert (await duck("go_to", target="cat")).gate == "params"
        assert duck.body.now() == 0
        assert "1 s was not enough" in (await duck("go_to", timeout_s=1)).summary
        assert (await duck("search_scan", target="box", max_steps=2)).gate == "failed"


async def test_go_to_reaches_what_only_a_turned_head_saw():
    async with driving(DUCK) as duck:
        await duck.must("gaze", bearing_deg=90)
        there = await duck.must("go_to", target="person")
        assert there.state.head == {"yaw_deg": 0, "pitch_deg": 0}


async def test_a_kick_or_grab_succeeds_only_within_reach():
    async with driving(DUCK) as duck:
        missed = await duck("kick")
        assert (missed.gate, missed.data) == ("failed", {"ball_moved_m": 0})
        assert (await duck("grab")).gate == "failed"
        assert (await duck.must("approach_and", then="grab")).state.holding
        carried = await duck.must("move", vx=-0.2, duration_s=3)
        assert carried.state.ball != missed.state.ball
        kicked = await duck.must("kick", leg="left")
        assert kicked.data["ball_moved_m"] > 0.5
        assert not kicked.state.holding


@on_asyncio
async def test_the_ball_stays_within_reach_kick_after_kick():
    async with driving(DUCK) as duck:
        for _ in range(12):
            await duck.must("search_scan")
            await duck.must("approach_and", then="kick")


async def test_a_nested_verb_meets_the_gates_before_anything_moves():
    async with driving(DUCK, yes=False) as duck:
        await duck.must("start_task", duck=duck_text(["approach_and", "grab"], confirm=["grab"]))
        await duck.must("assess_task", verdict="feasible", reason="a test")
        assert (await duck("approach_and", then="kick")).gate == "allowlist"
        assert (await duck("approach_and", then="grab")).gate == "confirm"
        assert duck.body.now() == 0


async def test_a_wall_stops_a_slow_duck_and_topples_a_fast_one():
    async with driving(DUCK) as duck:
        await duck.must("move", vx=-0.18, duration_s=10)
        bumped = await duck("move", vx=-0.1, duration_s=5)
        assert (bumped.gate, bumped.state.posture, bumped.state.pose["x"]) == ("failed", "standing", -1.92)
        fell = await duck("move", vx=-0.3)
        assert "ran into the wall and is fallen" in fell.summary
        assert fell.state.warnings == ["the robot has fallen"]
        for tool in ("move", "kick", "gaze", "sit", "stand"):
            assert (await duck(tool)).gate == "precondition"
        await duck.must("stand_up")
        await duck.must("move")


async def test_postures_bind_what_may_follow():
    async with driving(DUCK) as duck:
        for _ in range(2):
            assert (await duck.must("sit")).state.posture == "sitting"
        assert "Call stand first" in (await duck("move")).summary
        assert (await duck.must("stand")).state.posture == "standing"
    async with driving("toddlerbot:mock") as child:
        assert (await child.must("perform", motion="kneel")).state.posture == "kneeling"
        assert (await child("move")).gate == "precondition"
        await child.must("stand")
        assert (await child.must("grip", side="both")).state.joints == {"left_gripper": 0, "right_gripper": 0}


async def test_a_low_battery_aborts_a_task_and_a_flat_one_moves_nothing():
    async with driving(DUCK) as duck:
        duck.body.base.world.battery = 0
        assert "0% of what was asked" in (await duck("move")).summary
        await duck.must("start_task", duck=duck_text(["quack"], abort_when=["Battery below 15%"]))
        assert (await duck("quack")).gate == "abort_when"


async def test_the_open_duck_keeps_to_its_short_neck():
    async with driving("open_duck:mock") as duck:
        assert (await duck.must("gaze", direction="left", pitch_deg=-30)).state.head == {
            "yaw_deg": 23,
            "pitch_deg": -30,
        }
        assert (await duck("gaze", bearing_deg=23)).gate == "params"
        await duck.must("express", gesture="perk")


async def test_arms_and_the_lift_go_where_they_are_sent_at_a_bounded_speed():
    async with driving("alohamini:mock") as robot:
        moved = await robot.must("move_joints", arm="left", positions={"elbow_flex": -100}, duration_s=0.2)
        assert (moved.state.joints["arm_left_elbow_flex"], moved.state.joints["arm_right_elbow_flex"]) == (-100, 0)
        assert "stretched" in moved.summary
        assert robot.body.now() == pytest.approx(2, abs=0.11)
        for positions in ({}, {"gripper": -1}, {"elbow": 1}, {"elbow_flex": None}):
            assert (await robot("move_joints", arm="left", positions=positions)).gate == "params"
        await robot.must("gripper")
        await robot.must("lift", height_mm=600)
        joints = (await robot.must("home_arms")).state.joints
        assert {name: at for name, at in joints.items() if at} == {
            "arm_right_gripper": 100,
            "lift_mm": pytest.approx(600, abs=2),
        }


@pytest.mark.parametrize("tool", ["move", "go_to", "search_scan"])
@pytest.mark.parametrize("way_out", ["stop", "cancel"])
async def test_every_way_out_of_a_driving_verb_zeroes_the_velocity(tool, way_out):
    async with driving("microduck:sim2d") as duck:
        base = duck.body.base
        arguments = {"move": {"duration_s": 10}, "go_to": {}, "search_scan": {"target": "box"}}[tool]
        async with duck.during(tool, lambda: any(base.sense().twist), **arguments):
            await duck.must("stop") if way_out == "stop" else duck.group.cancel_scope.cancel()
        assert not base.world.busy


@on_asyncio
async def test_the_picture_shows_the_ball_where_the_detection_puts_it():
    async with driving(DUCK) as duck:
        (ball,) = (await duck.must("get_frame")).data["detections"]
        image = Image.open(BytesIO(duck.reply.picture.jpeg))
        orange = [
            x for x in range(640) for y in range(240, 300) if (rgb := image.getpixel((x, y)))[0] > 2 * rgb[2] + 60
        ]
        assert math.degrees(math.atan2(320 - sum(orange) / len(orange), 320)) == pytest.approx(
            ball["bearing_deg"], abs=1
        )
        assert (await duck.must("gaze", direction="right")).state.reading.count("ball") == 0


@on_asyncio
async def test_a_film_runs_in_virtual_time_and_its_sketches_keep_their_instant():
    async with driving("microduck:sim2d") as duck:
        assert isinstance(duck.body, Filmable)
        sketches = []
        duck.body.film(lambda: sketches.append(duck.body.sketch()))
        await duck.must("move", duration_s=10)
        assert len(sketches) == 200
        assert sketches[0]().tobytes() != sketches[-1]().tobytes()


speeds = st.floats(-0.3, 0.3)


@settings(max_examples=25)
@given(st.integers(0, 1000), st.lists(st.tuples(speeds, speeds, speeds), max_size=4))
def test_neither_the_robot_nor_the_ball_leaves_the_room(seed, twists):
    world = body_of("xlerobot:mock", seed=seed).base.world
    for twist in twists:
        world.order, world.rolling = BaseCommand(Twist(*twist)), complex(*twist[:2]) * 3
        for _ in range(400):
            world.step(0.025)
        assert max(map(abs, [*world.pose[:2], *world.sense().ball])) < 2
