from .core.estimate import Estimate as Estimate
from .decorrelate.base import Decorrelator as Decorrelator
from .decorrelate.diagnostics import FitReport as FitReport
from .decorrelate.loading import load as load
from .decorrelate.methods.cflow import CFlow as CFlow
from .decorrelate.methods.cnots import Cnots as Cnots
from .decorrelate.methods.ddt import DDT as DDT
from .decorrelate.methods.quantile_map import QuantileMap as QuantileMap
from .errors import FitError as FitError
from .errors import InputError as InputError
from .errors import UnsculptError as UnsculptError
from .metrics.roc import sweighted_auc as sweighted_auc
from .metrics.roc import weighted_auc as weighted_auc
from .planning.workflow_paths import snakefile as snakefile
from .splot.classifiers.estimators import SWeightClassifier as SWeightClassifier
from .splot.classifiers.estimators import TwoSampleClassifier as TwoSampleClassifier
from .splot.efficiency import efficiency_from_fits as efficiency_from_fits
from .splot.independence import mass_dependence as mass_dependence
from .splot.mass_fit.fit import fit_mass as fit_mass
from .splot.mass_fit.result import MassFit as MassFit
from .splot.mass_fit.storage import load_fit as load_fit
from .splot.mass_fit.storage import save_fit as save_fit
from .splot.mass_fit.template import Template as Template
from .splot.probabilities import probabilities_from_sweights as probabilities_from_sweights
from .splot.sweights import SPlot as SPlot
from .stages.reporting import plot_fit as plot_fit

__version__: str
