"""Seeded programs with unlikely evidence or tiny answers. `observed.py outbreak_200` prints one.

The observations are those of one simulated world. The traps are made to mislead a sampler.
"""

import random
import re
import sys

import workloads


def _observed(atom, truth):
    return f"evidence({atom},{'true' if truth else 'false'}).\n"


def outbreak(n, degree=4, seed=1, noisy=True):
    """Contagion on a random contact graph. An eighth of the people take a test that may be wrong."""
    rng = random.Random(seed)
    pairs = set()
    while len(pairs) < n * degree // 2:
        pairs.add(tuple(sorted(rng.sample(range(n), 2))))
    sources = [round(rng.uniform(0.01, 0.05), 3) for _ in range(n)]
    passes = {edge: round(rng.uniform(0.2, 0.4), 3) for a, b in sorted(pairs) for edge in ((a, b), (b, a))}
    ill = {person for person in range(n) if rng.random() < sources[person]} or {0}
    live = [edge for edge, chance in passes.items() if rng.random() < chance]
    while caught := {b for a, b in live if a in ill} - ill:
        ill |= caught
    text = "".join(f"{chance}::source(p{person}).\n" for person, chance in enumerate(sources))
    text += "".join(f"{chance}::passes(p{a},p{b}).\n" for (a, b), chance in passes.items())
    text += "ill(X) :- source(X).\nill(Y) :- ill(X), passes(X,Y).\n"
    for person in sorted(rng.sample(range(n), max(n // 8, 4))):
        if noisy:
            text += f"tested(p{person}).\n"
            text += _observed(f"positive(p{person})", rng.random() < (0.9 if person in ill else 0.03))
        else:
            text += _observed(f"ill(p{person})", person in ill)
    if noisy:
        text += "0.9::positive(X) :- tested(X), ill(X).\n0.03::positive(X) :- tested(X), \\+ill(X).\n"
    return text + "query(ill(_)).\n"


def hardoutbreak(n, degree=4, seed=1):
    """The same, where the infection itself is observed."""
    return outbreak(n, degree, seed, noisy=False)


def _failing_grid(n, seed):
    rng = random.Random(seed)
    near, far = max(1, n // 4), n - 1 - max(1, n // 4)
    text = "".join(
        f"{rng.uniform(0.001, 0.01):.4f}::down(n{i}_{j},n{i + a}_{j + b}).\nlink(n{i}_{j},n{i + a}_{j + b}).\n"
        for i in range(n)
        for j in range(n)
        for a, b in [(0, 1), (1, 0)]
        if i + a < n and j + b < n
    )
    return text + (
        "up(X,Y) :- link(X,Y), \\+down(X,Y).\n"
        f"reach(n{near}_{near}).\nreach(Y) :- reach(X), up(X,Y).\nreach(Y) :- reach(X), up(Y,X).\n"
        f"outage :- \\+reach(n{far}_{far}).\n"
    )


def outage(n, seed=1):
    """The chance, about 1e-9, that two inner nodes of an undirected grid are cut apart."""
    return _failing_grid(n, seed) + "query(outage).\n"


def blame(n, seed=1):
    """Each link's chance of being down, given that outage."""
    return _failing_grid(n, seed) + "evidence(outage,true).\nquery(down(_,_)).\n"


def faint(n, seed=1):
    """The opposite: the tiny chance of a path between the corners of a grid whose links are mostly down."""
    rng = random.Random(seed)
    return "".join(
        f"{rng.uniform(0.15, 0.35):.3f}::link(n{i}_{j},n{i + a}_{j + b}).\n"
        for i in range(n)
        for j in range(n)
        for a, b in [(0, 1), (1, 0)]
        if i + a < n and j + b < n
    ) + (
        "reach(n0_0).\nreach(Y) :- reach(X), link(X,Y).\nreach(Y) :- reach(X), link(Y,X).\n"
        f"query(reach(n{n - 1}_{n - 1})).\n"
    )


def coupled(chains, steps, seed=1):
    """Smoothing in coupled two-state chains. Half as many sensors each watch four of them."""
    rng = random.Random(seed)
    watched = [sorted({2 * s, 2 * s + 1, *rng.sample(range(chains), 2)}) for s in range(chains // 2)]
    text = "".join(f"next({t},{t + 1}).\n" for t in range(steps - 1)) + "".join(f"time({t}).\n" for t in range(steps))
    text += "".join(f"chain(c{c}).\ndrives(c{(c - 1) % chains},c{c}).\n" for c in range(chains))
    text += "".join(f"watches(s{s},c{c}).\n" for s, own in enumerate(watched) for c in own)
    text += "".join(f"sensor(s{s}).\n" for s in range(len(watched)))
    on = [rng.random() < 0.2 for _ in range(chains)]
    for t in range(steps):
        for s, own in enumerate(watched):
            text += _observed(f"alarm(s{s},{t})", rng.random() > 0.98 * 0.2 ** sum(on[c] for c in own))
        on = [rng.random() < (0.8 if on[c] else 0.03) or (on[c - 1] and rng.random() < 0.1) for c in range(chains)]
    return text + (
        "0.2::on(C,0) :- chain(C).\n"
        "0.8::on(C,U) :- next(T,U), on(C,T).\n"
        "0.03::on(C,U) :- next(T,U), chain(C), \\+on(C,T).\n"
        "0.1::on(C,U) :- next(T,U), drives(D,C), on(D,T).\n"
        "0.02::alarm(S,T) :- sensor(S), time(T).\n"
        "0.8::alarm(S,T) :- watches(S,C), on(C,T).\n"
        "query(on(_,_)).\n"
    )


def pedigree(generations, width, seed=1):
    """ABO genes in a closed population that marries at random; half the blood types are known."""
    rng = random.Random(seed)
    genes = [rng.choices("abo", [3, 1, 6], k=2) for _ in range(width)]
    text = "".join(f"founder(p{me}).\n" for me in range(width))
    for _ in range(generations - 1):
        adults = rng.sample(range(len(genes) - width, len(genes)), width)
        couples = list(zip(adults[::2], adults[1::2]))
        for mother, father in rng.choices(couples, k=width):
            text += f"parent(p{len(genes)},m,p{mother}).\nparent(p{len(genes)},f,p{father}).\n"
            genes.append([rng.choice(genes[mother]), rng.choice(genes[father])])
    for me in sorted(rng.sample(range(len(genes)), len(genes) // 2)):
        text += _observed(f"blood(p{me},{''.join(sorted(set(genes[me]) - {'o'})) or 'o'})", True)
    return text + workloads.BLOOD_RULES


def parity(bits, checks, seed=1):
    """A trap: observed parities of five biased bits each. Solutions are few and far apart."""
    rng = random.Random(seed)
    world = [rng.random() < 0.3 for _ in range(bits)]
    text = "".join(f"0.3::bit({i}).\n" for i in range(bits))
    for check in range(checks):
        first, *rest = own = rng.sample(range(bits), 5)
        text += f"odd({check},0) :- bit({first}).\n"
        for k, i in enumerate(rest):
            text += f"odd({check},{k + 1}) :- odd({check},{k}), \\+bit({i}).\n"
            text += f"odd({check},{k + 1}) :- \\+odd({check},{k}), bit({i}).\n"
        text += _observed(f"odd({check},4)", sum(world[i] for i in own) % 2)
    return text + "query(bit(_)).\n"


def modes(n, lopsided=0, asked=0):
    """A trap: n signs (n even) of either of two causes, which no small change swaps. P(left) is 0.3.

    If lopsided, the right cause fits better while the evidence is soft. Asking for `a` keeps it out of the weights.
    """
    text = "0.3::left.\n" + "".join(
        f"0.2::a({i}).\n{(0.8, 0.05)[i % 2] if lopsided else 0.2}::b({i}).\n" + _observed(f"sign({i})", True)
        for i in range(n)
    )
    return text + "sign(I) :- left, a(I).\nsign(I) :- \\+left, b(I).\nquery(left).\n" + "query(a(_)).\n" * asked


def commoncause(n, percent=30):
    """A trap: n faults at once, by coincidence or from one very rare cause. P(cause) is about that percentage."""
    text = "".join(f"0.05::fault({i}).\nfault({i}) :- cause.\n" + _observed(f"fault({i})", True) for i in range(n))
    return text + f"{0.05**n * percent / (100 - percent)!r}::cause.\nquery(cause).\n"


def needle(n):
    """A trap: an alarm needs n fair coins, or one fault that is a ninth as likely. P(fault) is about 0.1."""
    coins = ", ".join(f"coin({i})" for i in range(n))
    text = "".join(f"0.5::coin({i}).\n" for i in range(n)) + f"{0.5**n / 9!r}::fault.\n"
    return text + f"alarm :- {coins}.\nalarm :- fault.\nevidence(alarm,true).\nquery(fault).\nquery(coin(_)).\n"


def hidden(trap, seed=1):
    """A trap that no exact route solves: what it observes also needs someone in an outbreak to be ill."""
    text = re.sub(r"^((?:alarm|sign\(I\)) :- )", r"\1ill(p0), ", trap, flags=re.M)
    return outbreak(200, seed=seed).replace("query(ill(_)).\n", "") + text


def hiddenneedle(n, seed=1):
    return hidden(needle(n), seed)


def hiddenmodes(n, seed=1):
    return hidden(modes(n, 1, 1), seed)


def generate(name):
    """Also the families of `workloads.py`."""
    family, *sizes = name.split("_")
    return globals()[family](*map(int, sizes)) if family in globals() else workloads.generate(name)


if __name__ == "__main__":
    sys.stdout.write(generate(sys.argv[1]))
