"""Seeded probabilistic Datalog workloads, as text in ProbLog syntax."""

import random
import sys

IMPLY = """\
globalimply(A,B) :- localimply_o(A,B).
globalimply(A,B) :- localimply_u(A,B).
globalimply(A,B) :- globalimply(A,C), localimply_o(C,B).
globalimply(A,B) :- globalimply(A,C), localimply_u(C,B).
"""
PATH = "path(X,Y) :- edge(X,Y).\npath(X,Y) :- path(X,Z), edge(Z,Y).\n"
BOTH_WAYS = "edge(X,Y) :- link(X,Y).\nedge(X,Y) :- link(Y,X).\n"


def catalogue(n, links=0, seed=1):
    """(parent, child) pairs: a tree of at most nine levels, plus cross-links."""
    rng = random.Random(seed)
    depth, pool, edges = [0], [0], []
    for child in range(1, n):
        parent = 0 if child <= min(25, n // 8) else rng.choice(pool)
        depth.append(depth[parent] + 1)
        edges.append((parent, child))
        if depth[child] < 8:
            pool += [child] + [parent] * (parent > 0)
    seen = set(edges)
    while len(edges) < n - 1 + links:
        a, b = rng.sample(range(1, n), 2)
        if depth[a] < depth[b] and (a, b) not in seen:
            seen.add((a, b))
            edges.append((a, b))
    return edges


def imply_facts(edges, down=0.3, up=0.5):
    return "".join(f"{down}::localimply_o(c{a},c{b}).\n{up}::localimply_u(c{b},c{a}).\n" for a, b in edges)


def tree(n, seed=1):
    """All pairs of a tree-shaped catalogue."""
    return imply_facts(catalogue(n, 0, seed)) + IMPLY + "query(globalimply(_,_)).\n"


def crosslinks(n, links, seed=1):
    """One source against every category of a catalogue with cross-links."""
    return imply_facts(catalogue(n, links, seed)) + IMPLY + f"query(globalimply(c{n - 1},_)).\n"


def _grid(n, steps, seed):
    rng = random.Random(seed)
    facts = "".join(
        f"{rng.uniform(0.3, 0.9):.3f}::edge(n{i}_{j},n{i + a}_{j + b}).\n"
        for i in range(n)
        for j in range(n)
        for a, b in steps
        if 0 <= i + a < n and 0 <= j + b < n
    )
    return facts + PATH + f"query(path(n0_0,n{n - 1}_{n - 1})).\n"


def daggrid(n, seed=1):
    """Corner to corner on a grid with edges right, down and diagonal."""
    return _grid(n, [(0, 1), (1, 0), (1, 1)], seed)


def cycgrid(n, seed=1):
    """Corner to corner on a grid with independent edges in all four directions."""
    return _grid(n, [(0, 1), (1, 0), (0, -1), (-1, 0)], seed)


def smokers(n, seed=1):
    """Friends and smokers on a preferential-attachment graph, with evidence."""
    rng = random.Random(seed)
    pool, friends = [0, 1], {(0, 1)}
    for new in range(2, n):
        chosen = set()
        while len(chosen) < 2:
            chosen.add(rng.choice(pool))
        for old in sorted(chosen):
            friends.add((old, new))
            pool += [old, new]
    text = "".join(f"person(p{i}).\n" for i in range(n))
    text += "".join(f"friend(p{a},p{b}).\nfriend(p{b},p{a}).\n" for a, b in sorted(friends))
    return text + (
        "0.3::stress(X) :- person(X).\n"
        "0.2::influences(X,Y) :- friend(X,Y).\n"
        "smokes(X) :- stress(X).\n"
        "smokes(X) :- influences(Y,X), smokes(Y).\n"
        "0.4::asthma(X) :- smokes(X).\n"
        "evidence(smokes(p1),true).\nevidence(asthma(p2),false).\n"
        "query(smokes(_)).\n"
    )


def retrieval(facts, seed=1):
    """Rank documents for 20 weighted queries over a weighted term index."""
    rng = random.Random(seed)
    terms = max(60, facts // 100)
    text = [
        f"{rng.uniform(0.05, 0.9):.3f}::term(d{d},t{t}).\n"
        for d in range(facts // 20)
        for t in rng.sample(range(terms), 20)
    ]
    text += [
        f"{rng.uniform(0.3, 0.9):.3f}::qterm(q{q},t{t}).\n"
        for q in range(20)
        for t in rng.sample(range(terms), max(5, terms // 100))
    ]
    return "".join(text) + "retrieve(Q,D) :- qterm(Q,T), term(D,T).\nquery(retrieve(_,_)).\n"


def hmm(steps, seed=1):
    """Smoothing in a three-state hidden Markov model: disjoint heads and evidence."""
    rng = random.Random(seed)
    text = "".join(f"next({t},{t + 1}).\n" for t in range(steps - 1))
    text += "0.5::state(0,a); 0.3::state(0,b); 0.2::state(0,c).\n"
    for old, row, emit in zip("abc", [(0.7, 0.2, 0.1), (0.2, 0.6, 0.2), (0.1, 0.3, 0.6)], (0.9, 0.5, 0.2)):
        heads = "; ".join(f"{p}::state(U,{new})" for p, new in zip(row, "abc"))
        text += f"{heads} :- next(T,U), state(T,{old}).\n{emit}::alarm(T) :- state(T,{old}).\n"
    text += "".join(f"evidence(alarm({t}),{rng.choice(['true', 'false'])}).\n" for t in range(steps))
    return text + "query(state(_,a)).\n"


def _digraph(n, m, rng):
    edges = set()
    while len(edges) < m:
        edges.add(tuple(rng.sample(range(n), 2)))
    return sorted(edges)


def nonlinear(n, seed=1):
    """All pairs by doubly recursive closure on a sparse random digraph."""
    rng = random.Random(seed)
    text = "".join(f"{rng.uniform(0.3, 0.9):.3f}::edge(n{a},n{b}).\n" for a, b in _digraph(n, n * 3 // 2, rng))
    return text + "path(X,Y) :- edge(X,Y).\npath(X,Y) :- path(X,Z), path(Z,Y).\nquery(path(_,_)).\n"


def closure(n, seed=1):
    """Plain Datalog: transitive closure of a random digraph with 3n edges."""
    edges = _digraph(n, 3 * n, random.Random(seed))
    return "".join(f"edge(n{a},n{b}).\n" for a, b in edges) + PATH + "query(path(_,_)).\n"


def _facts(rng, atoms, low=0.3, high=0.9):
    return "".join(f"{rng.uniform(low, high):.3f}::{atom}.\n" for atom in atoms)


def _choice(rng, atoms):
    """An annotated disjunction whose weights are thousandths that sum to 1."""
    cuts = [0, *sorted(rng.sample(range(1, 1000), len(atoms) - 1)), 1000]
    return "; ".join(f"{(b - a) / 1000}::{atom}" for a, b, atom in zip(cuts, cuts[1:], atoms)) + ".\n"


def ugrid(n, seed=1):
    """Corner to corner on an undirected grid: one event per link, used both ways."""
    links = [
        f"link(n{i}_{j},n{i + a}_{j + b})"
        for i in range(n)
        for j in range(n)
        for a, b in [(0, 1), (1, 0)]
        if i + a < n and j + b < n
    ]
    return _facts(random.Random(seed), links) + BOTH_WAYS + PATH + f"query(path(n0_0,n{n - 1}_{n - 1})).\n"


def network(n, seed=1):
    """Two-terminal reliability of an undirected ring with n/2 random chords."""
    rng = random.Random(seed)
    pairs = {(i, i + 1) for i in range(n - 1)} | {(0, n - 1)}
    while len(pairs) < n * 3 // 2:
        pairs.add(tuple(sorted(rng.sample(range(n), 2))))
    links = [f"link(n{a},n{b})" for a, b in sorted(pairs)]
    return _facts(rng, links) + BOTH_WAYS + PATH + f"query(path(n0,n{n // 2})).\n"


def clique(n, seed=1):
    """Reachability in a complete digraph."""
    edges = [f"edge(n{a},n{b})" for a in range(n) for b in range(n) if a != b]
    return _facts(random.Random(seed), edges, 0.02, 0.25) + PATH + f"query(path(n0,n{n - 1})).\n"


def densesmokers(n, seed=1):
    """Friends and smokers where 70% of all pairs are friends."""
    rng = random.Random(seed)
    pairs = [(a, b) for a in range(n) for b in range(a) if rng.random() < 0.7]
    text = "".join(f"person(p{i}).\n" for i in range(n))
    text += "".join(f"friend(p{a},p{b}).\nfriend(p{b},p{a}).\n" for a, b in pairs)
    return text + (
        "0.1::stress(X) :- person(X).\n"
        "0.1::influences(X,Y) :- friend(X,Y).\n"
        "smokes(X) :- stress(X).\n"
        "smokes(X) :- influences(Y,X), smokes(Y).\n"
        "0.4::asthma(X) :- smokes(X).\n"
        "evidence(smokes(p1),true).\nevidence(asthma(p2),false).\n"
        "query(smokes(_)).\n"
    )


def unsafejoin(n, seed=1):
    """The smallest #P-hard join, on a full n by n table."""
    rng = random.Random(seed)
    text = _facts(rng, [f"{p}({i})" for p in "rt" for i in range(n)], 0.1, 0.5)
    text += _facts(rng, [f"s({i},{j})" for i in range(n) for j in range(n)], 0.01, 0.1)
    return text + "q :- r(X), s(X,Y), t(Y).\nquery(q).\n"


def safejoin(rows, seed=1):
    """A hierarchical join: read-once, but only after factoring."""
    rng = random.Random(seed)
    keys = range(max(1, rows // 100))
    text = _facts(rng, [f"r({x})" for x in keys], 0.001, 0.01)
    text += _facts(rng, [f"{p}({x},{y})" for p in "st" for x in keys for y in range(50)], 0.001, 0.02)
    return text + "q :- r(X), s(X,Y), t(X,Z).\nquery(q).\n"


def digits(n, numbers=2, seed=1):
    """Every sum of uncertain n-digit numbers, written as in DeepProbLog: no carries."""
    rng = random.Random(seed)
    text = "".join(
        _choice(rng, [f"digit({k},{i},{d})" for d in range(10)]) for k in range(numbers) for i in range(1, n + 1)
    )
    text += "prefix(K,1,D) :- digit(K,1,D).\n"
    text += "".join(f"prefix(K,{i + 1},V) :- prefix(K,{i},U), digit(K,{i + 1},D), V is 10*U+D.\n" for i in range(1, n))
    goals = ", ".join(f"prefix({k},{n},V{k})" for k in range(numbers))
    total = "+".join(f"V{k}" for k in range(numbers))
    return text + f"total(S) :- {goals}, S is {total}.\nquery(total(_)).\n"


def dice(n, seed=1):
    """Every total of n loaded dice."""
    rng = random.Random(seed)
    text = "".join(_choice(rng, [f"die({i},{d})" for d in range(1, 7)]) for i in range(1, n + 1))
    text += "".join(f"next({i},{i + 1}).\n" for i in range(n))
    return text + f"total(0,0).\ntotal(J,S) :- next(I,J), total(I,R), die(J,D), S is R+D.\nquery(total({n},_)).\n"


BLOOD_RULES = (
    "side(m).\nside(f).\n"
    "0.3::gene(P,S,a); 0.1::gene(P,S,b); 0.6::gene(P,S,o) :- founder(P), side(S).\n"
    "0.5::picks(P,S,m); 0.5::picks(P,S,f) :- parent(P,S,_).\n"
    "gene(P,S,G) :- parent(P,S,Q), picks(P,S,T), gene(Q,T,G).\n"
    "shows(a,a,a). shows(a,o,a). shows(o,a,a). shows(b,b,b). shows(b,o,b). shows(o,b,b).\n"
    "shows(a,b,ab). shows(b,a,ab). shows(o,o,o).\n"
    "blood(P,B) :- gene(P,m,G), gene(P,f,H), shows(G,H,B).\n"
    "query(blood(_,_)).\n"
)


def bloodtype(n, seed=1):
    """ABO genes in a pedigree with cousin marriages; half the blood types are known."""
    rng = random.Random(seed)
    genes, text = [], []

    def person(mother=None, father=None):
        me = len(genes)
        if mother is None:
            genes.append(rng.choices("abo", [3, 1, 6], k=2))
            text.append(f"founder(p{me}).\n")
        else:
            genes.append([rng.choice(genes[mother]), rng.choice(genes[father])])
            text.append(f"parent(p{me},m,p{mother}).\nparent(p{me},f,p{father}).\n")
        return me

    single = [person()]
    while len(genes) < n:
        mother = single.pop(0)
        cousin = len(single) > 4 and rng.random() < 0.1
        father = single.pop(rng.randrange(2, 5)) if cousin else person()
        single += [person(mother, father) for _ in range(min(rng.randint(1, 3), n - len(genes)))]
    for me, pair in enumerate(genes):
        if rng.random() < 0.5:
            text.append(f"evidence(blood(p{me},{''.join(sorted(set(pair) - {'o'})) or 'o'}),true).\n")
    return "".join(text) + BLOOD_RULES


def diagnosis(diseases, positive, seed=1):
    """Two-layer noisy-or network as in QMR; each finding has a fifth of the diseases as causes."""
    rng = random.Random(seed)
    text = _facts(rng, [f"disease(d{d})" for d in range(diseases)], 0.001, 0.02)
    for f in range(positive + diseases // 10):
        text += f"0.01::finding(f{f}).\n"
        for d in sorted(rng.sample(range(diseases), diseases // 5)):
            text += f"{rng.choice([0.025, 0.2, 0.5, 0.8, 0.985])}::finding(f{f}) :- disease(d{d}).\n"
        text += f"evidence(finding(f{f}),{'true' if f < positive else 'false'}).\n"
    return text + "query(disease(_)).\n"


def fanin(n, shared=1, seed=1):
    """One atom with n rules, each also reading one of `shared` common events."""
    rng = random.Random(seed)
    text = "".join(f"{rng.uniform(0.1, 1.9) / n:.12f}::fault({i},{i % max(shared, 1)}).\n" for i in range(n))
    text += _facts(rng, [f"power({k})" for k in range(shared)])
    return text + f"alarm :- fault(_,K){', power(K)' if shared else ''}.\nquery(alarm).\n"


def threehop(n, degree=5, seed=1):
    """All pairs joined by three edges of a random digraph: each answer is tiny, the whole is wide."""
    rng = random.Random(seed)
    edges = [f"edge(n{a},n{b})" for a in range(n) for b in sorted(rng.sample(range(n), degree)) if a != b]
    return _facts(rng, edges) + "hop(X,Y) :- edge(X,A), edge(A,B), edge(B,Y).\nquery(hop(_,_)).\n"


def anytwo(n, seed=1):
    """At least two of n events: too wide to eliminate, but its decision diagram is small."""
    return (
        _facts(random.Random(seed), [f"s({i})" for i in range(n)], 0.005, 0.05) + "t :- s(X), s(Y), X < Y.\nquery(t).\n"
    )


def ancestry(n, seed=1):
    """What is reached in a random acyclic graph: too wide as a whole, but each node has few ancestors."""
    rng = random.Random(seed)
    edges = [f"edge(n{a},n{b})" for b in range(2, n) for a in sorted(rng.sample(range(b), 2))]
    return _facts(rng, edges) + "reach(n0).\nreach(Y) :- reach(X), edge(X,Y).\nquery(reach(_)).\n"


def packages(n, seed=1):
    """A package index: popular packages are shared, and some dependencies have two alternatives."""
    rng = random.Random(seed)
    text = f"0.001::broken(P) :- between(0,{n - 1},P).\n"
    for p in range(1, n):
        picks = [int(p * rng.random() ** 3) for _ in range(6)]
        text += "".join(f"needs({p},{q}).\n" for q in sorted(set(picks[:4])))
        if rng.random() < 0.3:
            text += f"either({p},{picks[4]},{picks[5]}).\n"
    return text + (
        "fails(P) :- broken(P).\nfails(P) :- needs(P,Q), fails(Q).\n"
        "fails(P) :- either(P,Q,R), fails(Q), fails(R).\nquery(fails(_)).\n"
    )


def generate(name):
    """The program of a name such as `crosslinks_300_30`."""
    family, *sizes = name.split("_")
    return globals()[family](*map(int, sizes))


if __name__ == "__main__":
    sys.stdout.write(generate(sys.argv[1]))
