"""Makes random templates. Most of their parts get the kind of value that they need, so that most templates render."""

import random
import re

# In a form, a capital after a dollar sign stands for a random piece of that sort. Two spaces separate forms.
LEAVES = {
    "S": r"""''  'a'  'b'  ' '  ','  'ab, A b,,c '  "it's"  'a"\'\\<&>'  ' x\ty\n\nz\r\n'  'éß ΑΣ ǆ-ﬁx'  '12'  ' -0x1F '
        '1_0.5e1'  'nan'  '٣'  'role'  '😀\x7f\xa0\u2028\0'  m  messages[2].content  bos_token""",
    "I": "0  1  1  2  2  3  -1  -2  7  12  255  1_000  0x1f  true  false  n",
    "F": "0.5  2.5  -1.5  0.1  0.0  2.675  1e3  1.5e-7  1e16  123456.789  1e22",
    "L": """[]  [3, 1, 2]  ['b', 'A', 'a', 'C']  (1, 2.5, 1)  ('a',)  [[2, 'x'], [1, 'y']]  [0.1, 0.2, 0.3]  messages
        range(5)  [none, 0, '', x]""",
    "D": "{}  {'b': 1, 'A': 3, 'a': 2}  messages[0]  {2: 'x', 1.5: none}  {'items': [1], 'pop': 2, 'a': {'b': 0}}",
    "B": "true  false",
    "A": "none  x  n  m  v  w  tools",
    "N": "v  w  n  tools  bos_token",
    "K": "'role'  'content'  0  '1'  'a.b'  'a'",
    "T": "a  {{ v }}  {{ w }}  {{ n }}  {{ tools }}  {{ bos_token }}  {{ ns.n }}  {% set ns.n = ns.n + 1 %}",
}
FORMS = {
    "S": """$S ~ $A  $A ~ $A ~ $S  $S + $S  $S * $I  $S[$I:$I]  $S[::$I]  $S[$I]  $A|string  $A|trim  $S|trim($S)
        $S|upper  $S|lower  $S|title  $S|capitalize  $S|center($I)  $S|replace($S, $A)  $S|replace($S, $S, $I)
        $S|safe  $A|e  $S|forceescape  $S|indent  $S|indent($I, $B, blank=$B)  $S|indent($S, first=true)
        $S|truncate($I + 4, $B, leeway=$I)  $S|truncate(5, end=$S)  $S|reverse  $S|first  $S|last  $L|join
        $L|join($S)  $L|join($S, attribute=$K)  $A|tojson  $A|tojson(indent=$I)  $A|tojson($B, sort_keys=$B)
        $A|tojson(indent=$S, separators=($S, $S))  $S.strip()  $S.lstrip($S)  $S.rstrip($S)  $S.title()
        $S.swapcase()  $S.casefold()  $S.replace($S, $S)  $S.replace($S, $S, $I)  $S.join($L)  $S.zfill($I)
        $S.ljust($I, $S)  $S.rjust($I)  $S.center($I, '*')  $S.removeprefix($S)  $S.removesuffix($S)
        '{}-{!r}'.format($A, $A)  '{1}{a!a}{0[0]}{{}}'.format($L, $A, a=$A)  '{role}'.format(**$D)
        '{a.b}'.format_map($D)  '{:>{}}'.format($A, $I)  '%s,%r' % ($A, $A)  '%s' % $A  '%(a)s' % $D
        '%d%%'|format($A)  '%s%s'|format(*$L)  f($A, b=$A)  f(*$L)  f(**$D)  g($A, *$L, c=$A)""",
    "I": """$I + $I  $I - $I  $I * $I  $I // $I  $I % $I  $I|abs ** $I  -$I  +$I  $A|length  $A|int  $S|int($A, 16)
        $F|int  $S|int(base=0)  $S|wordcount  $S.find($S)  $S.rfind($S, $I)  $S.index($S, $I, $I)  $S.rindex($S)
        $S.count($S)  $S.count($S, $I, $I)  $L.count($A)  $L.index($A)  $L|sum  $I|round""",
    "F": """$F + $F  $F - $I  $F * $F  $I / $I  $F / $F  $F // $F  $F % $F  $I % $F  $F|abs ** $F  -$F  $F|abs
        $A|float  $S|float($A)  $F|round  $F|round($I)  $F|round($I, 'ceil')  $I|round(method='floor')
        $L|sum(start=$F)""",
    "L": """[$A, $A]  ($A, $A)  [$S, $S, $S]  [$I, $F, $I]  $L + $L  $L * $I  $L[$I:]  $L[$I:$I:$I]  $A|list
        range($I, $I, $I)|list  $S.split()  $S.split($S)  $S.split(none, $I)  $S.rsplit($S, $I)
        $S.rsplit(maxsplit=$I)  $S.splitlines($B)  $S.partition($S)  $S.rpartition($S)  $L|sort  $L|sort($B, $B)
        $L|sort(attribute=$K)  $L|sort(attribute='role,content')  $D|dictsort  $D|dictsort($B, 'value', $B)
        $L|groupby($K)  $L|groupby($K, $A)|map(attribute='grouper')|list  $D.items()  $D.keys()  $D.values()
        $D|items|list  $L.copy()  $G|list  $G|list  $G|list  $G|list""",
    "G": """$L|select  $L|reject('string')  $L|select('>', $I)  $L|selectattr($K)  $L|rejectattr($K, 'in', $L)
        $L|map('upper')  $L|map('default', $A, true)  $L|map(attribute=$K)  $L|map(attribute=$K, default=$A)
        $L|unique  $L|unique($B, $K)  $L|reverse  $L|batch($I|abs + 1, $A)  $L|slice($I|abs + 1, $A)
        $A|select|reverse""",
    "D": "{$S: $A, $S: $A}  {$A: $A}  dict($D, a=$A)  dict($L)  dict(b=$A, **$D)  $D.copy()",
    "B": """$A == $A  $A != $A  $I < $F <= $I  $S >= $S  $L < $L  $A in $A  $S not in $S  not $A  $S.startswith($S)
        $S.endswith(($S, $S), $I, $I)  $S.isalpha()  $S.isalnum()  $S.isdigit()  $S.isdecimal()  $S.isnumeric()
        $S.isspace()  $S.isascii()  $S.isprintable()  $S.istitle()  $A is lower  $A is upper  $A is defined
        $A is none  $A is string  $A is number  $A is integer  $A is float  $A is boolean  $A is mapping
        $A is sequence  $A is iterable  $A is callable  $A is escaped  $A is true  $A is sameas false
        $A is sameas($A)  $I is odd  $F is not even  $I is divisibleby($I)  $A is in($L)  $I is ge($F)  $S is filter
        $S is test  $D.items is defined  $D.pop is defined  $A['keys'] is defined""",
    "A": """$S  $S  $S  $I  $I  $F  $L  $L  $D  $B  $A or $A  $A and $A  $A if $B else $A  $A if $B  $A|default($A)
        $A|d($A, $B)  $L[$I]  $D[$A]  $D.a  $D.get($A)  $D.get($S, $A)  $L|first  $G|first  $L|last  $L|min
        $L|max($B, $K)  $A|attr('a')  $L|sum($K, $A)""",
    "T": """$T$T  $T$T$T  $T$T  {{ $A }}  {{ $I, $S }}  {% set $N = $I %}  {% set $N = $I %}$T  $T{% set $N = $I %}
        {% set $N, ns.m = $I, $S %}  {% set ($N, ($N,)) = [$I, 'a'] %}  {% set $N %}$T{% endset %}
        {% set $N | upper | list %}$T{% endset %}  {% if $B %}$T{% endif %}
        {% if $B %}$T{% elif $B %}$T{% else %}$T{% endif %}  {% for $N in $L %}$U{% endfor %}
        {% for $N in $G %}$U{% else %}$T{% endfor %}  {% for $N in 1, 2, 3 %}$U{% endfor %}
        {% for $N in range(4) if ns.n is even %}$U{% endfor %}  {% for v, w in $D.items() if $B %}$U{% endfor %}
        {% for v in [[1, []], 2] recursive %}$U{{ loop(v) if v is iterable }}{% else %}$T{% endfor %}
        {% with $N = $I, u = $N %}$T{{ u }}{% endwith %}  {% filter upper|replace('A', $S) %}$T{% endfilter %}
        {% macro h(v, w=$N) %}$T{% endmacro %}$T{{ h($I) }}  {% call(v, w=2) twice($I) %}$T{% endcall %}
        {% generation %}$T{% endgeneration %}  {% print $I, $S %}  {% raw %}{{ $S }}{% endraw %}""",
    "U": """$T  $T$U  $U$U  {{ loop.index }}{{ loop.first }}{{ loop.depth }}  {{ loop.last }}
        {{ loop.revindex }}{{ loop.length }}  {{ loop.previtem }}{{ loop.nextitem }}
        {{ loop.cycle('a', 'b') }}{{ loop.changed(v) }}  {% set ns.n = ns.n + 1 %}$U
        {% if loop.index0 == 1 %}{% break %}{% endif %}$T
        {% filter trim %}$T{% if $B %}{% continue %}{% endif %}{% endfilter %}""",
}
PRELUDE = """{% set m = messages[1].content %}{% set n = 4 %}{% set ns = namespace(n=0) %}"""
MACROS = {
    "f(": "{% macro f(a, b=n, A=a) %}{{ [a, b, A] }}{% endmacro %}",
    "g(": "{% macro g(a) %}{{ a }}{{ varargs }}{{ kwargs }}{% endmacro %}",
    "twice(": "{% macro twice(a) %}{{ caller(a) }}{{ caller(w=a) }}{% endmacro %}",
}


def split(forms):
    return {sort: re.split(r"\s{2,}", text) for sort, text in forms.items()}


class Generator:
    leaves, forms = split(LEAVES), split(FORMS)

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def piece(self, sort, depth):
        if sort in "SIFLD" and self.rng.random() < 0.02:
            sort = "A"
        is_leaf = sort not in self.forms or (sort in self.leaves and self.rng.random() > depth / 2)
        if is_leaf and sort == "A":
            sort = self.rng.choice("ASSIFLD")
        if sort == "U" and depth < 0:
            return ""
        text = (
            self.rng.choice(self.leaves[sort]) if is_leaf else self.fill(self.rng.choice(self.forms[sort]), depth - 1)
        )
        return text if sort in "TUNK" else f"({text})"

    def fill(self, form, depth):
        return re.sub(r"\$([A-Z])", lambda found: self.piece(found[1], depth), form)

    def template(self, form, depth):
        body = self.fill(form, depth)
        return PRELUDE + "".join(macro for call, macro in MACROS.items() if call in body) + body

    def maybe(self, choices):
        return self.rng.choice(["", self.rng.choice(choices)])

    def brace_format(self):
        parts = [["<", "*>", "é^", "=", "0="], "+- ", "#", "0", ["1", "8", "13"], ",_", [".0", ".2", ".17"]]
        return "'{:" + "".join(map(self.maybe, parts)) + self.rng.choice(["", "", *"sbcdoxXeEfFgG%"]) + "}'"

    def percent_format(self):
        parts = ["-0", "+ ", "#", ["1", "8", "13"], [".", ".2", ".17"]]
        return "'%" + "".join(map(self.maybe, parts)) + self.rng.choice("sracdioxXeEfFgG") + "'"
