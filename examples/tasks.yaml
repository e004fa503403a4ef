# sandtower run -f examples/tasks.yaml
defaults:
  inputs: [sales.csv]
  memory: 512m
  block_timeout: 90s

tasks:
  - name: top-region
    prompt: Which region had the highest total revenue in sales.csv?

  - name: growth
    prompt: By what percent did total revenue change from July to August?
    max_turns: 10

  - name: chart
    memory: 1.5g
    prompt: |
      Draw the revenue of each region in sales.csv as a bar chart.
      Save it as revenue.png.
