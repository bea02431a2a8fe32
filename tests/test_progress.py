from graphdecant.progress import showing, track


def test_loops_reach_a_display_only_inside_its_block():
    seen = []

    def display(items, description):
        seen.append((len(items), description))
        return items

    with showing(display):
        assert list(track(range(3), "inside")) == [0, 1, 2]
    assert list(track(range(2), "outside")) == [0, 1]
    assert seen == [(3, "inside")]
