"""A small byte-level tokenizer whose tokens cross JSON's punctuation, and cut characters in two."""

import json
import random
from functools import cache

from text.text_samples import bytes_after, texts
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers


@cache
def trained():
    rng = random.Random(0)
    words = ["name", "a", "b", "items", "id", "true", "2024-02-29", "x@y.org", 'q"\\\n', "é", "😀", "日本語", ""]

    def value(depth):
        kind = rng.randrange(6 if depth else 4)
        if kind == 4:
            return [value(depth - 1) for _ in range(rng.randrange(4))]
        if kind == 5:
            return {rng.choice(words): value(depth - 1) for _ in range(rng.randrange(4))}
        return rng.choice([rng.choice(words), rng.choice([None, True, False]), rng.randint(-20, 200), rng.random()])

    corpus = [json.dumps(value(3), ensure_ascii=False, indent=rng.choice([None, None, 2])) for _ in range(600)]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = bytes_after(), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=700, max_token_length=40, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([*corpus, *texts(0, 60), "-" * 400], trainer)
    return tokenizer.to_str()


def json_tokenizer(special=("<s>", "</s>"), added=()):
    tokenizer = Tokenizer.from_str(trained())
    tokenizer.add_special_tokens(list(special))
    tokenizer.add_tokens(list(added))
    return tokenizer
