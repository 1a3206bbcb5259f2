"""The quick sums, against the plain ones."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from profremote.profile.functions import FunctionIndex, function_table, numbered_once
from profremote.profile.model import CPU_TIME, Frame, Labels, Module, Profile, Table
from profremote.symbols.weights import frame_weights, modules_that_matter

FRAMES = [Frame(f"f{number // 2}", number // 4, number) for number in range(12)]
ROWS = st.lists(
    st.tuples(
        st.lists(st.sampled_from(range(len(FRAMES))), min_size=1, max_size=4).map(tuple),
        st.booleans(),
        st.sampled_from([1, 3, 1000]),
    ),
    min_size=1,
)


def profile_of(rows):
    profile = Profile(modules=Table(Module(f"/m{n}") for n in range(3)), frames=Table(FRAMES))
    profile.add_metric(CPU_TIME)
    for stack, idle, weight in rows:
        labels = profile.labels.intern(Labels(idle=idle))
        profile.add_sample(profile.stacks.intern(stack), labels, [weight])
    return profile


@given(ROWS)
def test_a_stack_counts_once_for_each_frame_and_module(rows):
    own, inclusive, modules = [0] * len(FRAMES), [0] * len(FRAMES), Counter()
    for stack, _, weight in (row for row in rows if not row[1]):
        own[stack[-1]] += weight
        for frame in set(stack):
            inclusive[frame] += weight
        modules.update({FRAMES[frame].module: weight for frame in stack})
    assert frame_weights(profile_of(rows)) == (own, inclusive)
    heavy = {module for module, weight in modules.items() if weight >= 0.005 * sum(own)}
    assert modules_that_matter(profile_of(rows)) == heavy


@given(ROWS, ROWS)
def test_shared_numbers_serve_their_own_profile_alone(rows, other_rows):
    profile, other = profile_of(rows), profile_of(other_rows)

    def tables():
        return [function_table(one, idle=idle) for one in (profile, other) for idle in (0, 1)]

    plain = tables()
    with numbered_once(profile):
        assert tables() == plain
        assert FunctionIndex(profile).of_frame is FunctionIndex(profile).of_frame
