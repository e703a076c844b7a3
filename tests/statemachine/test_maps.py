"""The map that a state's steps, questions and waits are kept in."""

import random

from callboard_statemachine.maps import EMPTY


def test_keys_come_in_a_dicts_order_whatever_is_set_and_removed():
    chance, map, model = random.Random(1), EMPTY, {}
    for n in range(3000):
        key = chance.choice([chance.randrange(30), next(iter(model), 0)])
        if chance.random() < (0.2 if n // 200 % 2 else 0.5):
            map = map.without(key)
            model.pop(key, None)
        else:
            map, model[key] = map.set(key, n), n
        assert list(map.items()) == list(model.items())
        if model and chance.random() < 0.3:
            assert map.first() == next(iter(model))


def test_first_key_is_found_without_going_through_the_others():
    looked_up = []

    class Key(int):
        def __hash__(self):
            looked_up.append(self)
            return int(self)

    map = EMPTY
    for n in range(300):
        map = map.set(Key(n), None)
    for n in range(300):
        assert map.first() == n
        map = map.without(Key(n))
    assert len(looked_up) < 20 * 300
