"""The two papers' equations, as slowly and plainly as they are written."""

import itertools
import math
from collections import Counter, defaultdict


def normalised(logarithms):
    top = max(logarithms.values())
    total = sum(math.exp(value - top) for value in logarithms.values())
    return {name: math.exp(value - top) / total for name, value in logarithms.items()}


def fisher(examples):
    """Equation 1, over pairs of a bag of tokens and a class. Returns the tokens in order."""
    by_class = defaultdict(list)
    for bag, name in examples:
        by_class[name].append({token: count / sum(bag.values()) for token, count in bag.items()})

    def score(token):
        means = {name: sum(f.get(token, 0) for f in own) / len(own) for name, own in by_class.items()}
        between = sum((means[a] - means[b]) ** 2 for a, b in itertools.combinations(means, 2))
        within = sum(sum((f.get(token, 0) - means[c]) ** 2 for f in own) / len(own) for c, own in by_class.items())
        return float(f"{between / max(within, 1e-15):.6g}")

    return sorted({token for bag, _ in examples for token in bag}, key=lambda token: (-score(token), token))


def bernoulli(examples, keep=None):
    """Equation 2 without its prior: a function from a bag and a class to a logarithm."""
    chosen = fisher(examples)[:keep]
    counts = defaultdict(Counter)
    for bag, name in examples:
        counts[name].update({token: bag[token] for token in chosen})

    def likelihood(bag, name):
        total = sum(counts[name].values()) + len(chosen)
        return sum(bag[token] * math.log((counts[name][token] + 1) / total) for token in chosen)

    return likelihood


def binary(examples):
    def likelihood(bag, name):
        own = [other for other, label in examples if label == name]
        chances = {t: (sum(t in other for other in own) + 1) / (len(own) + 2) for t in fisher(examples)}
        return sum(math.log(chance if token in bag else 1 - chance) for token, chance in chances.items())

    return likelihood


class Paper:
    def __init__(self, tables):
        self.words = {doc: Counter(text.split()) for doc, text in tables["document"]}
        self.unknown = [doc for doc, part in tables["split"] if part == "test"]
        self.known = {doc: name for doc, name in tables["label"] if doc not in self.unknown}
        self.classes = sorted(set(self.known.values()))
        self.positions = tables["link"]
        self.links = sorted({(source, target) for source, target, _ in tables["link"]})
        self.edges = tables.get("subcategory", [])

    def cites(self, doc):
        return [target for source, target in self.links if source == doc != target]

    def cited(self, doc):
        return [source for source, target in self.links if target == doc != source]

    def bridged(self, doc):
        return [n for b, target in self.links if target == doc for source, n in self.links if source == b and n != doc]

    def prefixes(self, name):
        return {name}.union(*[self.prefixes(parent) for parent, child in self.edges if child == name])

    def text_of(self, documents, tag=None):
        return Counter((tag, word) if tag else word for doc in documents for word in self.words[doc].elements())

    def classes_of(self, documents, prefixes=False):
        names = [self.known[doc] for doc in documents if doc in self.known]
        return Counter(each for name in names for each in (self.prefixes(name) if prefixes else [name]))

    def flanking(self, doc):
        found = Counter()
        for bridge, _, at in {link for link in self.positions if link[1] == doc}:
            others = sorted((p, n) for b, n, p in self.positions if b == bridge and n != doc and n in self.known)
            before, after = [n for p, n in others if p < at], [n for p, n in others if p > at]
            if before and after and self.known[before[-1]] == self.known[after[0]]:
                found[self.known[after[0]]] += 1
        return found

    def trained(self, feature, model=bernoulli, **options):
        return model([(feature(doc), name) for doc, name in self.known.items()], **options)

    def posterior(self, *terms):
        """Equation 8, from pairs of a likelihood and a bag."""
        priors = Counter(self.known.values())
        return normalised({c: math.log(priors[c]) + sum(model(bag, c) for model, bag in terms) for c in self.classes})

    def static(self, *features, **options):
        models = [self.trained(feature, **options) for feature in features]
        return {doc: self.posterior(*[(m, f(doc)) for m, f in zip(models, features)]) for doc in self.unknown}

    def relaxed(self, how, with_text=True, rounds=10, paths=16):
        """Equation 10."""
        text, ways = self.trained(self.words.get), (self.cites, self.cited)
        models = [self.trained(lambda doc, way=way: self.classes_of(way(doc))) for way in ways]
        beliefs = self.static(self.words.get)

        def given(doc, classes):
            bags = [self.classes_of(way(doc)) for way in ways]
            for bag, way in zip(bags, ways):
                for neighbour in way(doc):
                    bag.update(classes.get(neighbour, {}))
            return self.posterior(*zip(models, bags), *[(text, self.words[doc])] * with_text)

        def over_configurations(doc):
            open_ones = sorted({n for way in ways for n in way(doc)} - self.known.keys())
            every = itertools.product(self.classes, repeat=len(open_ones))
            chances = {own: math.prod(beliefs[n][c] for n, c in zip(open_ones, own)) for own in every}
            best = sorted(chances, key=chances.get, reverse=True)[:paths]
            results = [(chances[own], given(doc, {n: {c: 1} for n, c in zip(open_ones, own)})) for own in best]
            return {c: sum(p * each[c] for p, each in results) / sum(p for p, _ in results) for c in self.classes}

        for _ in range(rounds):
            if how == "hard":
                beliefs = {doc: {max(own, key=own.get): 1} for doc, own in beliefs.items()}
            beliefs = {doc: over_configurations(doc) if how == "best" else given(doc, beliefs) for doc in beliefs}
        return beliefs

    def taper(self, doc, keep, feature=None):
        """The best path to each class. Staying at a category is one more of its children."""
        feature = feature or self.words.get

        def descend(node, below, chance):
            members = {child: [d for d, c in self.known.items() if child in self.prefixes(c)] for child in below}
            members[None] = [d for d, c in self.known.items() if c == node]
            members = {child: own for child, own in members.items() if own}
            model = bernoulli([(feature(d), child) for child, own in members.items() for d in own], keep)
            steps = normalised({c: math.log(len(own)) + model(feature(doc), c) for c, own in members.items()})
            for child, step in steps.items():
                if child is None:
                    best[node] = max(best[node], chance * step)
                else:
                    descend(child, [c for parent, c in self.edges if parent == child], chance * step)

        best = defaultdict(float)
        descend(None, {parent for parent, _ in self.edges} - {child for _, child in self.edges}, 1)
        return {name: chance / sum(best.values()) for name, chance in best.items()}

    def megadocument_scores(self, doc, most):
        merged = {name: self.text_of([d for d, c in self.known.items() if c == name]) for name in self.classes}
        spread = Counter(word for bag in merged.values() for word in bag)
        idf = defaultdict(float, {word: math.log(len(merged) / count) for word, count in spread.items()})

        def unit(vector):
            length = math.sqrt(sum(value**2 for value in vector.values())) or 1
            return {word: value / length for word, value in vector.items()}

        rarest = sorted(self.words[doc], key=lambda word: (-idf[word], word))[:most]
        query = unit({word: math.log1p(self.words[doc][word]) * idf[word] for word in rarest})
        vectors = {c: unit({w: (1 + math.log(n)) * idf[w] for w, n in bag.items()}) for c, bag in merged.items()}
        return {c: sum(value * own.get(word, 0) for word, value in query.items()) for c, own in vectors.items()}


def implication(weights, source, target):
    """By enumerating the worlds of the local implications."""
    total = 0
    for world in itertools.product((True, False), repeat=len(weights)):
        reached = {source}
        while more := {b for (a, b), holds in zip(weights, world) if holds and a in reached} - reached:
            reached |= more
        if target in reached:
            total += math.prod(weight if holds else 1 - weight for weight, holds in zip(weights.values(), world))
    return total
