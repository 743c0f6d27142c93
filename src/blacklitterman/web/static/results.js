// Renders the server's panels, and marks those that are not of the current form.

const pendingDrawings = new Map();

/** Dims `element` and labels it with `label`, or removes the mark if `label` is empty. */
export function markStale(element, label, isBusy) {
  if (label) element.dataset.stale = label;
  else delete element.dataset.stale;
  element.ariaDescription = label || null;
  element.ariaBusy = String(Boolean(label) && isBusy);
}

/** Inserts HTML that the server has escaped. Plot elements are reused, which is faster. */
export function renderPanel(container, { html, drawings }) {
  const oldPlots = [...container.querySelectorAll(".plot")];
  container.innerHTML = html;
  container.querySelectorAll(".plot").forEach((newPlot, index) => {
    const plot = oldPlots[index] ?? newPlot;
    if (plot !== newPlot) {
      [plot.style.height, plot.ariaLabel] = [newPlot.style.height, newPlot.ariaLabel];
      newPlot.replaceWith(plot);
    }
    pendingDrawings.set(plot, drawings[index]);
  });
  for (const plot of oldPlots.slice(drawings.length)) Plotly.purge(plot);
  requestAnimationFrame(() => drawPendingPlots(isInViewport));
}

function isInViewport(plot) {
  const { top, bottom } = plot.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

export function drawPendingPlots(shouldDraw) {
  for (const [plot, drawing] of [...pendingDrawings].filter(([plot]) => shouldDraw(plot))) {
    pendingDrawings.delete(plot);
    if (plot.isConnected) drawChart(plot, drawing);
  }
}
