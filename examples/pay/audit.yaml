# Run generate.py first.
name: pay
description: Hourly pay at an invented employer.
data: payroll.csv
columns:
  amount: hourly_pay
  id: employee_id
more_is: good
log_amount: true
wording: {people: employees, amount: hourly pay, unit: "$"}
protected:
  sex: Male
  race: White
controls: [job_title, site, tenure_years]
strata: site
