from auxeval.service.slots import MAX_SCORED, SPARE_SLOTS, Slots


def filled(size, **jobs):
    slots = Slots(size)
    for task, count in jobs.items():
        for number in range(count):
            slots.add(task, f"{task}{number}")
    return slots


def started(slots):
    return list(iter(slots.take, None))


def test_one_task_fills_the_slots_in_order_and_no_more():
    slots = filled(2, a=5)
    assert started(slots) == ["a0", "a1"]
    slots.remove("a", "a1")
    assert (started(slots), slots.queued) == (["a2"], 2)


def test_a_task_with_nothing_running_starts_beside_one_that_fills_every_slot():
    slots = filled(2, a=5)
    started(slots)
    slots.add("b", "b0")
    slots.add("b", "b1")
    assert started(slots) == ["b0"]
    slots.remove("b", "b0")
    assert started(slots) == ["b1"]


def test_spare_slots_are_bounded_and_tasks_take_turns_at_them():
    slots = filled(1, **dict.fromkeys("abcdefghij", 2))
    assert len(started(slots)) == 1 + SPARE_SLOTS
    slots.remove("a", "a0")
    assert started(slots) == ["abcdefghij"[1 + SPARE_SLOTS] + "0"]


def test_slots_are_shared_evenly():
    assert sorted(started(filled(4, a=9, b=9))) == ["a0", "a1", "b0", "b1"]


def test_jobs_that_wait_for_a_module_hold_no_slot_but_are_bounded():
    slots = filled(1, a=MAX_SCORED + 5)
    while job := slots.take():
        slots.scored("a", job)
    assert slots.queued == 5
    slots.remove("a", "a0")
    assert started(slots) == [f"a{MAX_SCORED}"]


def test_a_removed_job_never_starts():
    slots = filled(1, a=2)
    slots.remove("a", "a0")
    assert (started(slots), slots.queued) == (["a1"], 0)
