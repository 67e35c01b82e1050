const contents = (element) => JSON.parse(element.querySelector(":scope > script").textContent);

// On a narrow screen, panels wrap sooner and legends go below, so that text need not shrink.
function fitted(spec) {
  const room = document.querySelector("main").clientWidth;
  const grid = spec.concat?.[0];
  if (grid?.facet) {
    grid.columns = Math.max(1, Math.min(grid.columns, Math.floor((room - 20) / (grid.spec.width + 20))));
  }
  const legend = { orient: "bottom", direction: "vertical" };
  return room < 700 ? { ...spec, config: { ...spec.config, legend } } : spec;
}

async function draw(figure) {
  const spec = fitted(contents(figure));
  const { view } = await vegaEmbed(figure, spec, { actions: false, renderer: "svg" });
  const explorer = figure.closest(".explorer");
  if (explorer) connect(explorer, view);
}

// Every number was worked out when the page was made; moving the slider only looks one up.
function connect(explorer, roc) {
  const stops = contents(explorer);
  const slider = explorer.querySelector("input");
  const show = () => {
    const stop = stops[slider.value];
    for (const place of explorer.querySelectorAll("[data-shows]")) {
      place.textContent = stop[place.dataset.shows];
    }
    slider.setAttribute("aria-valuetext", stop.threshold);
    roc.data("point", [{ x: stop.x, y: stop.y }]).runAsync();
  };
  slider.addEventListener("input", show);
  show();
}

// Inside a notebook's frame, following a link would load the notebook itself.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  });
}

(async () => {
  for (const figure of document.querySelectorAll("[data-chart]")) {
    await draw(figure).catch(console.error);
    // Yield, so that the page scrolls while later charts are drawn.
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.ready = "true";
})();
