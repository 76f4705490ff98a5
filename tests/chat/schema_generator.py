"""Seeded random schemas, over so few names and numbers that their keywords meet."""

NAMES = ["a", "b", "ab", 'q"', "é"]
SCALARS = [None, True, False, 0, 1, -3, 2.5, 10, "", "a", "ab", "é\n"]
PATTERNS = ["^a", "b$", "^[a-c]{2,4}$", r"^\d+(\.\d)?$", "a|é", r"^(?!ab)\w*$", r'["\\]', "^.?$"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def random_value(rng, depth=2):
    kind = rng.randrange(4 if depth else 2)
    if kind == 2:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 3:
        return {name: random_value(rng, depth - 1) for name in NAMES if rng.random() < 0.4}
    return rng.choice(SCALARS)


def random_schema(rng, depth=3):
    def inner():
        return random_schema(rng, depth - 1) if depth else rng.choice([True, True, False, {"type": rng.choice(TYPES)}])

    def several():
        return [inner() for _ in range(rng.randint(1, 3))]

    def bound():
        return rng.choice([0, 1, -3, 2.5, 10, 99, 0.001, -0.75, 1e15])

    def count():
        return rng.randrange(4)

    def names():
        return rng.sample(NAMES, rng.randint(1, 3))

    groups = {
        "number": dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], bound)
        | {"multipleOf": lambda: rng.choice([2, 3, 10, 0.5, 1.5, 700])},
        "string": {"minLength": count, "maxLength": count, "pattern": lambda: rng.choice(PATTERNS)},
        "array": {"minItems": count, "maxItems": count, "items": inner, "prefixItems": several},
        "object": {
            "properties": lambda: {name: inner() for name in names()},
            "required": names,
            "additionalProperties": inner,
            "patternProperties": lambda: {rng.choice(PATTERNS): inner()},
            "propertyNames": lambda: {"pattern": rng.choice(PATTERNS), "maxLength": 3},
            "dependentRequired": lambda: {rng.choice(NAMES): names()},
            "minProperties": count,
            "maxProperties": count,
        },
        "choice": {
            "enum": lambda: [random_value(rng) for _ in range(3)],
            "const": lambda: random_value(rng),
            "type": lambda: rng.sample(TYPES, 3),
        },
        "logic": dict.fromkeys(["allOf", "anyOf", "oneOf"], several)
        | dict.fromkeys(["not", "if", "then", "else"], inner),
    }
    kind = rng.choice([*groups, "object", "logic"])
    schema = {key: make() for key, make in groups[kind].items() if rng.random() < 0.3}
    if kind in TYPES and rng.random() < 0.8:
        schema["type"] = "integer" if kind == "number" and rng.random() < 0.5 else kind
    if kind == "array" and rng.random() < 0.2:
        schema |= {
            "uniqueItems": True,
            "items": {"enum": rng.sample([s for s in SCALARS if s != 2.5], rng.choice([3, 10]))},
        }
    if rng.random() < 0.15:
        schema[rng.choice(["oneOf", "anyOf", "allOf"])] = several()
    return schema
