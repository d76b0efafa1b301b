"""The default model: a causal, invertible generator, trained by its exact likelihood.

    autoregression.py  the linear core and its memory, fitted in closed form
    network.py         the networks that shape each cell's law, which mixture.py defines
    generator.py       both together: the likelihood of real rows, and the next row of a path
    replay.py          the memory run over real rows
    rollout.py         whole paths: drawing them, and the exact inverse
    starts.py          where a path without a history begins
    particles.py       drawing the missing cells of real rows
    finishing.py       the last stage, in which EPCFD sets the long-run spread of prices
    copula.py          what ties the series of a joint model together
    market.py          correlations between prices that rise and fall

The past is a fixed set of features, so training is on shuffled single rows. Blocks of time are
held out, and the weights that do best on them are kept.
"""
