// The files of examples/, each with a first model and its credit.

export const EXAMPLES = [
  {
    title: "Food and income (a line)",
    file: "engel.csv",
    model: { formula: "food ~ income" },
    about:
      "Belgian households, from Engel (1857); public domain. The spread grows with income, which a line " +
      "with one sigma cannot show: try food ~ log(income) with the gamma family, and compare the AIC.",
  },
  {
    title: "Penguins' sex (logistic)",
    file: "penguins.csv",
    model: { formula: "sex ~ body_mass_g + species", family: "binomial", event: "male" },
    about: "Collected by Kristen Gorman and Palmer Station LTER; CC0. Does body mass tell a penguin's sex?",
  },
  {
    title: "Visits to a doctor (counts)",
    file: "visits.csv",
    model: { formula: "visits ~ diseases + health", family: "negative_binomial" },
    about:
      "From the RAND Health Insurance Experiment; public domain. Try the poisson family, and read its warning.",
  },
];
