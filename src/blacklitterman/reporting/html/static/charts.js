// Below this width a chart has fewer ticks and a smaller font.
const NARROW_WIDTH_PIXELS = 520;
const chartsByElement = new WeakMap();

/** Returns a themed copy of a chart's JSON. It is a copy because Plotly mutates its input. */
function applyTheme(chart, width) {
  const { data, layout } = structuredClone(chart);
  if (width < NARROW_WIDTH_PIXELS) {
    layout.font = { size: 10.5 };
    if (layout.xaxis2) layout.xaxis.nticks = layout.xaxis2.nticks = 3;
  }
  return { data, layout: { ...layout, width, template: THEME } };
}

const chartResizeObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (!target.isConnected) chartResizeObserver.unobserve(target);
    else if (target.clientWidth && target.layout.width !== target.clientWidth) {
      drawChart(target, chartsByElement.get(target));
    }
  }
});

/** Draws or updates a chart in an element, and redraws it when the element's width changes. */
function drawChart(element, chart) {
  if (!chartsByElement.has(element)) chartResizeObserver.observe(element);
  chartsByElement.set(element, chart);
  const { data, layout } = applyTheme(chart, element.clientWidth || undefined);
  return Plotly.react(element, data, layout, { displayModeBar: false });
}
