import ast, base64, difflib, gzip, hashlib, io, json, keyword, lzma, re, string, struct, textwrap, token, tokenize
import collections.abc
import unicodedata, zlib
import logging
from datetime import date, datetime, timedelta

logging.basicConfig(level=logging.DEBUG, format="%(message)s")
log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())
log.propagate = False


class Blank(ast.NodeTransformer):
    def visit_Name(self, node):
        node.id = "_"
        return node


def evaluate_auxiliary_metrics(program_output):
    code = program_output["code"]
    tokens = list(tokenize.generate_tokens(io.StringIO(code).readline))
    tree = ast.parse(textwrap.dedent(code))
    log.info("%d tokens", len(tokens))
    blank = ast.unparse(Blank().visit(ast.parse(code)))
    day = datetime.strptime(program_output["day"], "%Y-%m-%d")
    try:
        json.loads(code)
    except json.JSONDecodeError as error:
        position = error.pos
    return {
        "comments": sum(t.type == token.COMMENT for t in tokens),
        "keywords": sum(keyword.iskeyword(t.string) for t in tokens),
        "kinds": len({node.__class__.__name__ for node in ast.walk(tree)}),
        "fields": sum(len(node._fields) + len(getattr(node, "_attributes", ())) for node in ast.walk(tree)),
        "dump": len(ast.dump(tree)) + ast.literal_eval("[1, 2]")[1] + position,
        "likeness": difflib.SequenceMatcher(None, code, blank).ratio(),
        "compressed": len(zlib.compress(code.encode())) + len(gzip.compress(code.encode())) + len(lzma.compress(b"x")),
        "digest": struct.unpack("<H", hashlib.sha256(code.encode("utf-16")).digest()[:2])[0],
        "digits": sum(c in string.digits or unicodedata.category(c) == "Lu" for c in code),
        "words": len(re.findall(r"\w+", code, flags=re.I | re.M)) + len(re.sub(r"(a)", r"\1\1", code)),
        "encoded": len(base64.b64encode(json.dumps(program_output["words"]).encode("cp1252"))),
        "weekday": (day + timedelta(days=3)).weekday() + len(day.strftime("%B")) + (day.date() - date(2024, 1, 1)).days,
        "mapping": isinstance(program_output, collections.abc.Mapping),
    }
