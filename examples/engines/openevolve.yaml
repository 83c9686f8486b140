# openevolve-run examples/tsp/weak.py examples/engines/openevolve_wrapper.py \
#     --config examples/engines/openevolve.yaml --output results --primary-model MODEL
max_iterations: 10
diff_based_evolution: false
prompt:
  system_message: Improve this solver, which looks for a short closed tour through 120 cities.
database:
  num_islands: 1
evaluator:
  timeout: 60
