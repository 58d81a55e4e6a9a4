"""Plain Okapi BM25 over whole turns, with English stems and pairs of Korean syllables."""

import re
from collections import Counter
from math import log

from snowballstemmer import stemmer

_stems = stemmer("english").stemWords


class Baseline:
    def __init__(self, conversation):
        self._texts = [f"{said.speaker}: {said.text}\n{said.answer}" for said in conversation]
        self._counts = [Counter(_terms(text)) for text in self._texts]
        self._holders = Counter(term for counts in self._counts for term in counts)
        self._usual = sum(counts.total() for counts in self._counts) / len(self._counts)

    def prompt(self, request, budget):
        """The best turns that fit. It spends nothing on dates, quoting or the latest turns."""
        total, terms = len(self._texts), set(_terms(request))
        rarity = {t: log((total + 1) / (self._holders[t] + 0.5)) for t in terms}

        def score(counts):
            damping = 1.2 * (0.25 + 0.75 * counts.total() / self._usual)
            return sum(rarity[t] * counts[t] / (counts[t] + damping) for t in terms if t in counts)

        chosen = []
        for _, text in sorted(zip(map(score, self._counts), self._texts, strict=True))[::-1]:
            if len(text) <= budget:
                chosen.append(text)
                budget -= len(text)
        return "\n".join(chosen)


def _terms(text):
    return _stems(re.findall(r"[a-z0-9]+", text.lower())) + re.findall(r"(?=([가-힣]{2}))", text)
