"""Each piece of the solver alone, on functions that have nothing to do with statistics."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der, rosen_hess

from deviance.design.information import Factorization, Information, Positions
from deviance.optimize.line_search import line_search
from deviance.optimize.newton import maximize
from deviance.optimize.objective import Order, Point
from deviance.optimize.scale import Length, Scale
from deviance.optimize.step import Curvature, Step, propose
from deviance.optimize.stopping import Iterate, Status, Tolerance, next_order, verdict

EXACT = Tolerance(1.0, 1e-16, level=1e-6, final=Order.CURVATURE)


def matrix(values):
    values = np.atleast_2d(np.asarray(values, dtype=float))
    return Information(Positions(len(values), np.arange(len(values)), np.zeros(0, dtype=int)), values)


def unit_scale(size):
    return Scale(np.ones(size), [slice(None)], [True])


@dataclass
class Function:
    """`derivatives` gives the value, the gradient and minus the Hessian, or None outside the domain."""

    derivatives: object
    size: int = 1
    reuse_below: float = 0.0
    is_exact: bool = True
    is_quadratic: bool = False
    orders: list = field(default_factory=list)

    @property
    def scale(self):
        return unit_scale(self.size)

    def at(self, x, order):
        self.orders.append(order)
        if (found := self.derivatives(x)) is None:
            return Point(x, order, -np.inf, x, is_outside=True)
        return Point(x, order, float(found[0]), found[1], matrix(found[2]) if order >= Order.CURVATURE else None)

    def maximized(self, *start, tolerance=EXACT):
        return maximize(self, self.at(np.array(start, dtype=float), Order.CURVATURE), tolerance)


def log_cosh(x):
    return -np.log(np.cosh(x - 1)).sum(), -np.tanh(x - 1), np.diag(np.cosh(x - 1) ** -2.0)


# The whole


@pytest.mark.parametrize("start", [(-1.2, 1), (0, 3), (5, -5)])
def test_a_curved_valley_is_followed_to_its_end(start):
    result = Function(lambda x: (-rosen(x), -rosen_der(x), rosen_hess(x)), 2).maximized(*start)
    assert result.status is Status.CONVERGED
    np.testing.assert_allclose(result.x, 1, rtol=1e-12)


def test_a_start_from_which_plain_newton_diverges():
    assert Function(log_cosh).maximized(15).x == pytest.approx([1])


def test_a_quadratic_takes_one_evaluation():
    function = Function(lambda x: (-100 - (x - 1) @ (x - 1), 2 * (1 - x), 2 * np.eye(2)), 2, is_quadratic=True)
    result = function.maximized(0.5, 1.2)
    assert (len(function.orders), result.value, result.x) == (1, pytest.approx(-100), pytest.approx([1, 1]))


def test_an_asymptote_is_a_drift():
    result = Function(lambda x: (-np.exp(-x[0]), np.exp(-x), np.exp(-x))).maximized(0)
    assert result.status is Status.DRIFTING
    assert result.step.change == pytest.approx([1])


def test_a_maximum_beyond_the_boundary_blocks():
    result = Function(lambda x: (-((x[0] - 2) ** 2), 2 * (2 - x), 2) if x[0] < 1 else None).maximized(0)
    assert result.status is Status.BLOCKED
    assert 0.9 < result.x[0] < 1


def test_a_saddle_is_no_maximum():
    saddle = Function(lambda x: (x[1] ** 2 - x[0] ** 2, 2 * x * [-1, 1], np.diag([2, -2])), 2)
    assert saddle.maximized(1, 0).status is Status.DRIFTING


def test_a_costly_curvature_is_formed_less_often_but_always_at_the_end():
    plain, costly = Function(log_cosh, 3), Function(log_cosh, 3, reuse_below=0.25)
    results = [function.maximized(1.3, 0.6, 1.5) for function in (plain, costly)]
    np.testing.assert_allclose([result.x for result in results], 1, rtol=1e-12)
    assert costly.orders.count(Order.CURVATURE) < plain.orders.count(Order.CURVATURE)
    assert costly.orders[-1] is Order.CURVATURE


# The step


def test_secants_along_conjugate_directions_give_the_inverse():
    hessian = np.array([[3.0, 1], [1, 2]])
    secants = tuple((s, hessian @ s) for s in np.linalg.eigh(hessian)[1].T)
    solved = Curvature(Factorization(matrix(np.eye(2))), secants).solve(np.array([1.0, -2]))
    np.testing.assert_allclose(hessian @ solved, [1, -2])


def test_damping_shortens_only_the_flat_direction():
    point = Point(np.zeros(2), Order.CURVATURE, 0.0, np.array([1e-3, 10]), matrix(np.diag([1e-12, 100])))
    step = propose(Curvature(Factorization(point.curvature)), point, unit_scale(2), 1.0)
    assert step.is_damped
    assert 0 < step.change[0] <= 8
    assert step.change[1] == pytest.approx(0.1, rel=1e-3)


def test_a_coordinate_that_the_curvature_leaves_out_stays_fixed():
    curvature = matrix([[2, 1], [1, 2]]).restricted(np.array([False, True]))
    point = Point(np.zeros(2), Order.CURVATURE, 0.0, np.array([5.0, 1]), curvature)
    assert propose(Curvature(Factorization(curvature)), point, unit_scale(2), 1.0).change == pytest.approx([0, 0.5])


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_a_length_does_not_depend_on_units(factor):
    step, x, groups = np.array([0.1, -0.5, 2]), np.array([3.0, 1, 40]), [slice(0, 2), slice(2, 3)]
    units, scale = np.array([1, factor, factor]), Scale(np.array([1, factor, 1]), groups, [True, False])
    assert scale.length(step / units, x / units) == pytest.approx((0.5, 0.5 / 3, 0.5 / 8))


# The line search


def searched(function, start, change, noise=0.0):
    point, change = function.at(np.array([start]), Order.CURVATURE), np.array([change])
    step = Step(change, float(change @ point.gradient), function.scale.length(change, point.x), False)
    return point, *line_search(function, point, step, Order.CURVATURE, noise)


def test_a_step_that_is_too_long_is_shortened():
    point, trial, was_blocked = searched(Function(log_cosh), 0.0, 7.0)
    assert trial.value > point.value
    assert not was_blocked


def test_a_gain_that_the_value_cannot_show_is_told_from_the_slopes():
    function = Function(lambda x: (1e20 - (x[0] - 1) ** 2, 2 * (1 - x), 2))
    assert searched(function, 0.0, 1.0, noise=1e5)[1].x == [1]
    assert searched(function, 0.0, 5.0, noise=1e5)[1].x < 2


def test_no_point_is_returned_where_none_is_valid():
    assert searched(Function(lambda x: (x[0], np.ones(1), 1) if x[0] <= 1 else None), 1.0, 1.0)[1:] == (None, True)


# Stopping


def iterate(decrement, length, order=Order.CURVATURE, is_damped=False, **more):
    return Iterate(order, Step(np.zeros(1), decrement, Length(length, length, 0.0), is_damped), 1.0, **more)


@pytest.mark.parametrize(
    ("history", "status"),
    [
        ([iterate(1e-3, 0.1)], None),
        ([iterate(1e-18, 1e-8)], Status.CONVERGED),
        ([iterate(1e-18, 1e-8, Order.GRADIENT)], None),
        ([iterate(1e-18, 1e-8, is_damped=True)], Status.DRIFTING),
        ([iterate(1e-3, 0.1), iterate(1e-18, 1e-5)], None),
        ([iterate(3e-7, 1.0), iterate(1e-7, 1.0)], Status.DRIFTING),
        ([iterate(1e-3, 0.1), iterate(1e-7, 1e-3)], None),
        ([iterate(1e-9, 1e-11), iterate(1e-9, 1e-11)], Status.CONVERGED),
        ([iterate(1.0, 1e-11), iterate(1.0, 1e-11)], None),
        ([iterate(1e-9, 1e-5, rounding=1e-8)], Status.CONVERGED),
        ([iterate(1.0, 0.1, was_blocked=True)] * 3, None),
        ([iterate(1.0, 0.1, was_blocked=True)] * 4, Status.BLOCKED),
        ([iterate(1.0, 0.1)] * 151, Status.STUCK),
        ([iterate(np.nan, 0.1)], Status.STUCK),
    ],
)
def test_the_verdict_on_a_history(history, status):
    assert verdict(history, EXACT) is status


def test_only_minus_the_hessian_can_vouch_for_a_maximum():
    last, tolerance = iterate(1e-18, 1e-8, Order.FINAL), EXACT._replace(final=Order.FINAL)
    assert verdict([iterate(1e-9, 1e-4), last], tolerance) is Status.CONVERGED
    assert verdict([iterate(1e-9, 1e-4, is_damped=True), last], tolerance) is Status.DRIFTING


@pytest.mark.parametrize(
    ("decrements", "length", "order"),
    [
        ((1.0, 1e-2), 1e-2, Order.GRADIENT),
        ((1.0, 0.5), 1e-2, Order.CURVATURE),
        ((1.0, 1e-2), 3.0, Order.CURVATURE),
        ((1e-11, 1e-14), 1e-6, Order.FINAL),
    ],
)
def test_an_old_curvature_is_kept_while_it_converges_quickly(decrements, length, order):
    history = [iterate(decrement, length, Order.GRADIENT) for decrement in decrements]
    assert next_order(history, EXACT._replace(final=Order.FINAL), reuse_below=0.25) is order
