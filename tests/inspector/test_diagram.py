from callboard._debug.inspector.diagram import BOXES, arrows, path_through
from callboard_statemachine.state import Phase
from callboard_statemachine.table import TABLE


def test_the_arrows_are_the_tables_changes_of_phase():
    moves = {
        (phase, row.to) for row in TABLE for phase in row.phases if row.to not in (None, phase)
    }
    assert set(arrows()) == moves


def test_no_arrow_crosses_a_box():
    for move, arrow in arrows().items():
        start, control, end = arrow.points
        for t in (n / 50 for n in range(51)):
            point = (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end
            assert not [box for box in BOXES if box.covers(point, margin=0)], move


def test_a_phase_passed_within_one_command_is_left_out_if_no_arrow_leads_there():
    assert (Phase.STOPPING, Phase.SUSPENDED) not in arrows()
    phases = ["queued", "running", "running", "stopping", "suspended", "cancelled"]
    assert path_through(map(Phase, phases)) == [
        ("new", "queued"),
        ("queued", "running"),
        ("running", "stopping"),
        ("stopping", "cancelled"),
    ]
