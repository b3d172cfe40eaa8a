import pytest

from tests.support.commands import on_asyncio
from tests.support.desk_photos import FOLDER, Spoiling, answers, apart

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="the sample photographs are not here")


@on_asyncio
@pytest.mark.parametrize(
    ("name", "spoiling"), [("light1-1.jpg", Spoiling()), ("light7-1.jpg", Spoiling(scale=2 / 3, mirrored=True))]
)
async def test_a_real_desk_gives_the_cylinder_by_name_and_by_pixel_and_nothing_from_the_room(name, spoiling):
    by_name, by_pixel, listed = await answers(name, spoiling)
    assert by_name < 0.01 and by_pixel < 0.01
    assert all(thing["position"]["x"] > 0.25 for thing in listed["things"])
    assert name.startswith("light1") or apart(listed)
