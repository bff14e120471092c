const search = document.getElementById("search");
if (search) {
  const rows = [...document.querySelectorAll(".failure")].map((row) => [row, row.textContent.toLowerCase()]);
  const filter = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const [row, text] of rows) row.hidden = !words.every((word) => text.includes(word));
    const matching = rows.filter(([row]) => !row.hidden).length;
    document.getElementById("matches").textContent = `${matching} of the ${rows.length} listed`;
  };
  search.addEventListener("input", filter);
  search.parentElement.hidden = false;
  filter();
}
