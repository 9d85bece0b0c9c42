"""The three steps of a Bayesian analysis, on a simulated tank with one metal rod."""

import numpy as np

import eitbayes as eb

ROD = {"shape": "circle", "centre": [0.05, 0.03], "radius": 0.025, "conductivity": 0.1}


def main(method="mcmc"):
    data, water = eb.simulate({"background": 0.02, "shapes": [ROD]}, "kit4", gain_error=0.01)

    # 1. Write down the joint distribution. The noise and the contacts are left to the data.
    prior = {"kind": "smooth", "length": 0.05, "contrast": 2.0}
    believed = eb.prior_draws("kit4", prior, count=500)
    ratios = believed.draws([ROD["centre"]])[:, 0] / believed.variables["background"]
    print(f"A priori, the rod's place is conductive with probability {np.mean(ratios > 1.5):.2f}")

    # 2. Summarise the posterior.
    result = eb.reconstruct(data, reference=water, prior=prior, method=method, sensitivity=True)
    print(result)
    share, error = result.expectation(lambda sigma: np.mean(sigma > 0.03))
    print(f"{share:.1%} of the tank is above 0.03 S/m (Monte Carlo error {error:.2%})")

    # 3. Judge the model.
    print("Posterior predictive p-value:", result.summary["predictive_p_value"])
    for moved in result.tree["sensitivity"]["map_ratio"]:
        largest = np.exp(np.nanmax(np.abs(np.log(moved))))
        print(f"With the {moved.variant.item()}, the MAP moves by a factor of up to {largest:.2f}")
    return result


if __name__ == "__main__":
    main()
