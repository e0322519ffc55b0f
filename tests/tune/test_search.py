import itertools

from kbench.drive.tune.search import Search


def test_every_point_is_visited_once_beginning_at_the_default():
    space = {"a": (1, 2, 3), "b": ([1], [2]), "c": ("x", None)}
    points = [tuple(point.values()) for point in Search(space, {"a": 3, "b": [1], "c": "x"})]
    assert points[0] == (3, [1], "x")
    assert sorted(points, key=repr) == sorted(itertools.product(*space.values()), key=repr)


def test_it_climbs_a_space_that_is_too_large_to_list():
    goal = dict(zip("abcdefghijkl", [0, 7, 3, 5, 1, 6, 2, 4, 7, 0, 3, 6], strict=True))
    search = Search(dict.fromkeys(goal, tuple(range(8))), {})
    for point in itertools.islice(search, 400):
        if point == goal:
            break
        search.score(-sum(abs(point[name] - goal[name]) for name in goal))
    assert (point, search.size) == (goal, 8**12)


def test_tunables_that_the_function_does_not_take_cost_no_trials():
    search, seen = Search({"mine": (1, 2, 3), "theirs": (1, 2, 3, 4)}, {}), []
    for point in search:
        seen.append(point["mine"])
        search.narrow({"mine"})
    assert (sorted(seen), search.size) == ([1, 2, 3], 3)
