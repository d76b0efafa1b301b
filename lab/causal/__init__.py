"""The default model: a causal, invertible generator, trained by its exact likelihood.

The model
    generator.py       the likelihood of real rows, and the next row of a path, from these parts:
    autoregression.py  the linear core and its state, fitted in closed form
    bank.py            the weighted Kalman filters of kalman.py, by which that core adapts
    sequel.py          how the usual course of short series goes on past their last row
    effects.py         what a row's drivers, such as a price, do to its later cells
    network.py         the networks that shape each cell's law, which mixture.py defines
    copula.py          how series move together, and market.py how prices follow their market
    starts.py          the law of the state, where a path without a history begins

What is done with it
    scan/              runs any step row after row, from a compiled trace of its arithmetic
    filtering.py       the state after real rows
    fitting.py         its settings, and training until held-out rows stop improving
    selection.py       which filters the bank keeps
    calibration.py     the last stage of a fit, in which EPCFD corrects whole paths
    sampling.py        new paths, futures of a history, and the exact inverse
    scoring.py         the quantiles and densities of real cells, and a test of the fit
    conditioning.py    paths that pass through known cells, which serve these two:
    filling.py         the missing cells of real rows
    future.py          futures of which some cells are known
"""
