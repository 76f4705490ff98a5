"""Chat templates, and pieces of Jinja that between them use all that nibble supports."""

from pathlib import Path

TEMPLATES = {path.stem: path.read_text() for path in sorted((Path(__file__).parent / "templates").glob("*.jinja"))}

EXPRESSIONS = r"""
[1 + 2 * 3 - 4, -7 // 2, -7 % 3, 7 % -3, +3, - -3, true + 1, (1 + 2) * 3, 10 - 2 - 3]
[1 < 2 < 3, 3 > 2 > 2, 1 <= 1, 'a' < 'ab', 'é' >= 'z', 1 == true, none == none, 'a' != 1, [1] == (1,), x == y]
[not 1 == 2, not x is defined, 0 or '' or 'z', 1 and [], none or 0, 1 if 0 else 2 if 0 else 3, (1 if 0) is defined]
['a' in 'cat', '' in '', 'x' not in ['x'], 'role' in messages[0], 'a' in x, 1 in range(3), not 'a' in 'b']
['a' ~ 1 ~ none ~ true ~ x, 'a' + 'b' ~ 2 * 3, 'ab' * 3, 'a' * -1, [1] + [2], 'a' "b" 'c', 'a' + ' b '|trim + 'c']
['\n\t\\\'\"', "\x41\u00e9\U0001F600\101\0", 'a\qb', '}}', '{% x %}', "it's"]
[messages[-1], messages.0.role, messages[1:3], messages[::-1][0], messages[9] is defined, messages[0].x is defined]
['héllo'[1], 'héllo'[-4], 'héllo'[1:-1], 'héllo'[::-2], 'abc'[5:], 'abc'[-9:2], 'abc'[2:0:-1]]
['abc'[:], [1, 2, 3][::2], [1, 2, 3][-2:], (1, 2)[:0]]
[{'a': 1, 'b': {'c': []}, 'a': 2}, {}, (), (1,), (1, 2,), [1, 2,], {'a': 1, 'b': 2} == {'b': 2, 'a': 1}]
[messages[0].get('role'), messages[0].get('x'), messages[0].get('x', 5), messages[0].keys()|list]
[messages[0].values()|list, messages[0]['role'], messages[0]['x'] is defined]
[messages[0].items()|list, messages[0]|items|list, x|items|list, messages[0]|list, 'hé'|list, x|list, none.x is defined]
[messages[1].content.strip(), ' a '.lstrip(), ' a '.rstrip(), 'éaèé'.strip('èé'), 'xax'|trim('x'), 5|trim, x|trim]
['a,b,,c'.split(','), ' a  b\nc '.split(), 'a,b,c'.split(',', 1), ' a b c '.split(none, 1), ''.split(), ''.split(',')]
['aaa'.replace('a', 'bb'), 'aaa'.replace('aa', ''), 'aaa'|replace('a', 'b', 2), '-'.join(['a', 'b'])]
['a b'.split(maxsplit=0), 'a b'.split(sep=' ')]
['abc'.startswith('ab'), 'abc'.endswith(('x', 'bc')), 'a'.startswith('ab'), 'a'.endswith('')]
['hÉllo wörld'|upper, 'HÉ'|lower, 'hÉllo wÖrld'|capitalize, 'tool_call x'.title(), 'Ab'.lower(), 'Ab'.upper()]
['héllo'|length, messages|length - 1, messages[0]|count, x|length, 5|string, none|string, messages|first, 'abc'|last]
[x|default('d'), ''|default('d'), ''|default('d', true), none|d(1), x|default, ([]|first) is defined]
[messages|selectattr('role', 'equalto', 'user')|list, messages|rejectattr('content')|list, none|select|list]
[[0, 1, 2, 3]|select('odd')|list, [0, 1]|reject|list, [1, 5]|select('>', 2)|list, ['a']|select('in', ['a'])|list]
[messages|map(attribute='role')|join(', '), messages|map(attribute='x', default=1)|list, [' a']|map('trim')|list]
[[1, 2]|join, messages|join('/', attribute='role'), [[1]]|map(attribute='0')|list, 'hé'|reverse, [1, 2]|reverse|list]
[1 if []|select else 0, range(3)|list, range(1, 8, 3)|list, range(3, 0, -1)|list, range(-1)|list]
[messages|tojson, messages|tojson(indent=2), messages|tojson(true), {'a': [1, {}]}|tojson(separators=(',', ':'))]
[x is undefined, none is none, 'a' is string, 1 is number, true is integer, true is boolean, 1 is true, false is false]
[{} is mapping, 'a' is iterable, x is iterable, none is iterable, [] is sequence, 1 is not sequence, 1 is float]
[4 is even, 9 is divisibleby 3, 9 is divisibleby(2), 1 is eq 1, 1 is in [1], strftime_now is defined]
[bos_token, eos_token, unk_token is defined, tools, documents, add_generation_prompt, True, False, None]
""".strip().split("\n")

STATEMENTS = [
    "{% for m in messages %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last,"
    " loop.length, loop.previtem is defined, (loop.nextitem or {}).get('role')]|tojson }}{% endfor %}",
    "{% for m in messages if m.role == 'user' %}{{ loop.index }}/{{ loop.length }}{% else %}none{% endfor %}",
    "{% for m in [] %}a{% else %}b{% endfor %}{% for m in x %}a{% endfor %}{% for c in 'hé' %}{{ c }}.{% endfor %}",
    "{% for i in range(9) %}{% if i == 1 %}{% continue %}{% elif i > 3 %}{% break %}{% endif %}{{ i }}{% endfor %}",
    "{% for i in [1] %}{% break %}{% else %}else{% endfor %}",
    "{% for a, b in messages[0].items() %}{{ a }}={{ b }}{% endfor %}{% set (c, d) = [1, 2] %}{{ d }}{{ a }}",
    "{% set n = 1 %}{% for i in [1, 2] %}{{ n }}{% set n = n + i %}{{ n }}{% endfor %}{{ n }}",
    "{% for i in [1, 2] %}{% for k in [3] %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% set ns = namespace(n=0) %}{% for i in [1, 2] %}{% set ns.n = ns.n + i %}{% endfor %}{{ ns.n }}{{ ns.x }}",
    "{% if true %}{% set n = 1 %}{% endif %}{{ n }}{% set t %} a{{ n }} {% endset %}[{{ t|trim }}]",
    "{% macro f(a, b=2) %}{{ a }}{{ b }}{{ i }}{{ g }}{% endmacro %}{% set g = 7 %}"
    "{% for i in [5] %}{{ f(1) }}{{ f(b=3, a=i) }}{{ f() }}{% endfor %}",
    "{% macro down(n) %}{{ n }}{{ down(n - 1) if n }}{% endmacro %}{{ down(5) }}",
    "a{% generation %}b{{ 1 }}{% endgeneration %}c{{ {'a': {'b': 1}}.a.b }}",
    "{% if false %}{{ 1.5|round }}{% endif %}a\r\nb\rc\n\n",
    "{{ strftime_now('%Y')|length }}",
    "",
]
