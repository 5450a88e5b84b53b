from .brackets import bracket as bracket
from .estimates import draws as draws
from .estimates import running as running
from .estimates import witness as witness
from .heat_map import tightness as tightness
from .sweeps import ratio as ratio
from .sweeps import sweep as sweep
