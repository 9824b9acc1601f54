adminUser: admin
