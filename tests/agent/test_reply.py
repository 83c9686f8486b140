import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auxeval.agent.reply import NoModule, extract_module

IMPORTS = "import numpy as np\n"
DEFINITIONS = 'METRIC_DEFINITIONS = {"spread": {"name": "Spread"}}\n'
FUNCTION = 'def evaluate_auxiliary_metrics(program_output):\n\n    return {"spread": np.std(program_output)}\n'
CODE = f"{IMPORTS}\n{DEFINITIONS}\n{FUNCTION}"
DRAFT = CODE.replace("std", "var")


def fenced(code, tag="python"):
    return f"```{tag}\n{code}```\n"


REPLIES = {
    "a block alone": fenced(CODE),
    "prose around it": f"Sure! Here it is:\n\n{fenced(CODE)}\nIt measures `spread`.",
    "no language": fenced(CODE, ""),
    "another language": fenced(CODE, "text"),
    "a file name": fenced(CODE, ' Python3 title="metrics.py"'),
    "tildes": f"~~~py\n{CODE}~~~",
    "four backticks": f"````python\n{CODE}````",
    "CRLF and a BOM": "\ufeff" + fenced(CODE).replace("\n", "\r\n"),
    "no-break spaces": fenced(CODE).replace(" ", "\xa0"),
    "inside a list": "1. The module:\n" + textwrap.indent(fenced(CODE), "   "),
    "inside a markdown block": f"```markdown\nHere:\n{fenced(CODE)}```",
    "opened at the end of a sentence": f"Here it is: {fenced(CODE)}",
    "closed on the last line of code": fenced(CODE.rstrip()),
    "never closed": f"```python\n{CODE}",
    "never opened": f"{CODE}```\nDone.",
    "code tags": f"<CODE>\n{CODE}</CODE>",
    "bare code": CODE,
    "bare code in prose": f"Here is the module.\n\n{CODE}\nThis measures the spread.\n\nI hope it helps!",
    "a draft first": f"{fenced(DRAFT)}Better:\n{fenced(CODE)}",
    "a usage example after": fenced(CODE)
    + fenced("program_output = [1]\nevaluate_auxiliary_metrics(program_output)\n"),
    "other blocks around": fenced("pip install numpy\n", "bash") + fenced(CODE) + fenced('{"spread": 1}\n', "json"),
    "many blocks before": fenced("x = 1\n") * 100 + fenced(CODE),
    "a long run of tildes before": "~" * 1_000_000 + "`\n" + fenced(CODE),
    "an excerpt after": f"{fenced(CODE)}The heart of it:\n{fenced(FUNCTION.replace('std', 'var'))}",
    "the interface quoted after": fenced(CODE) + fenced(f"{DEFINITIONS}def evaluate_auxiliary_metrics(x):\n    ...\n"),
    "split over blocks": f"{fenced(IMPORTS)}Then:\n{fenced(DEFINITIONS)}Last:\n{fenced(FUNCTION)}",
    "thinking with a draft": f"<think>\n{fenced(DRAFT)}```python\nhm</think>{fenced(CODE)}",
    "thinking that was opened in the prompt": f"So:\n```python\n{DRAFT}</think>\n\n{CODE}",
}


@pytest.mark.parametrize("form", REPLIES)
def test_the_module_is_found(form):
    assert extract_module(REPLIES[form]) == CODE


@pytest.mark.parametrize(
    "extra",
    [
        'FENCE = "```"\n',
        'TAG = "</think>"\n',
        'NOTE = """Use it so:\n```python\nx = 1\n```\n"""\n',
        'def helper():\n    """As in:\n    ```\n    helper()\n    ```\n    """\n',
    ],
)
def test_markup_inside_the_code_stays(extra):
    for code in (extra + CODE, CODE + extra):
        assert extract_module(f"Here:\n{fenced(code)}Done.") == code


def test_helpers_come_from_other_blocks_and_examples_do_not():
    helper = "@functools.cache\ndef scale():\n    return LIMIT\n"
    main = "def evaluate_auxiliary_metrics(output):\n    return {'a': scale() * output}\n"
    reply = fenced(f"import functools\nimport os\nLIMIT = 2\n{helper}") + fenced(main) + fenced("output = open('f')\n")
    assert extract_module(reply) == f"import functools\n\nLIMIT = 2\n\n{helper}\n{main}"


def test_a_syntax_error_is_left_for_the_check_to_report_by_line():
    broken = CODE.replace("):", ")")
    assert extract_module(f"Here:\n{fenced(broken)}") == broken


@pytest.mark.parametrize(
    "reply",
    ["", "I can't.", fenced("def metrics(x): return {}\n"), f"<think>{fenced(CODE)}", f"<think>\n{CODE}</think>No."],
)
def test_a_reply_without_a_module_tells_the_model_what_to_send(reply):
    with pytest.raises(NoModule, match="evaluate_auxiliary_metrics"):
        extract_module(reply)


def test_an_open_block_does_not_count_in_a_cut_off_reply():
    with pytest.raises(NoModule):
        extract_module(f"```python\n{CODE}", cut_off=True)


def test_a_reply_past_the_limit_is_refused():
    with pytest.raises(NoModule, match="limit of 1,048,576"):
        extract_module(fenced(CODE) + "x" * (1 << 20))


PIECES = [*CODE.splitlines(keepends=True), "```", "```python", "~~~", "\n", "\r", " ", '"""', "<think>", "</think>"]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=30).map("".join))
def test_any_reply_gives_the_function_or_no_module(reply):
    try:
        code = extract_module(reply)
    except NoModule:
        return
    assert "def evaluate_auxiliary_metrics" in code
