from .api.dirichlet import dirichlet as dirichlet
from .api.image_graph import image_graph as image_graph
from .api.interpolate import draw_samples as draw_samples
from .api.interpolate import interpolate as interpolate
from .api.isoperimetric import isoperimetric as isoperimetric
from .api.ncut import ncut as ncut
from .api.spectrum import spectrum as spectrum
from .graphs.graph import Graph as Graph
